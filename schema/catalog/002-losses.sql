-- 1: data whose bytes were found gone or damaged. No search finds such a row. It stays, with its
-- keys, until the bytes come back or it is deleted.
ALTER TABLE files ADD COLUMN lost INTEGER NOT NULL DEFAULT 0;

CREATE INDEX lost_files ON files (digest) WHERE lost;

-- The data that was removed on purpose, by DELETE or retention. A backup drops nothing else.
CREATE TABLE removals (
	digest TEXT NOT NULL,
	space TEXT NOT NULL,
	type TEXT NOT NULL,
	since INTEGER NOT NULL, -- Of the row. A later upload of the same file is not covered.
	removed_at INTEGER NOT NULL,
	PRIMARY KEY (digest, space, type)
) WITHOUT ROWID;

-- One row: the last reading of the clock by which a single daemon dates its rows. That clock
-- advances with the machine's uptime, whatever the date is set to.
CREATE TABLE clock (
	time INTEGER NOT NULL,
	boot_id TEXT, -- NULL if it is not known.
	uptime INTEGER NOT NULL
);

-- It starts at the latest time in the catalog, since today's date may be wrong.
INSERT INTO clock SELECT coalesce(max(max(since, stored_at, used_at, kept_at)),
	CAST((julianday() - 2440587.5) * 86400e6 AS INTEGER)), NULL, 0 FROM files;

-- If that time is in the future, the other files must not look older for it.
UPDATE files SET kept_at = min((SELECT time FROM clock), kept_at +
	(SELECT time FROM clock) - CAST((julianday() - 2440587.5) * 86400e6 AS INTEGER))
WHERE record IS NULL AND (SELECT time FROM clock) > (julianday() - 2440587.5) * 86400e6;
