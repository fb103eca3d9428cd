-- The cached files of `space` that were used from `since` on are not evicted.
CREATE TABLE holds (
	space TEXT NOT NULL,
	id TEXT NOT NULL,
	since INTEGER NOT NULL,
	expires_at INTEGER NOT NULL,
	PRIMARY KEY (space, id)
) WITHOUT ROWID;
