-- catalog.db: which files each caller has stored. The bytes are in files/, named by digest and
-- shared by all rows with that digest. Times are microseconds since 1970.

-- One row, by which a backup knows its store. A restore carries it over.
CREATE TABLE origin (id INTEGER NOT NULL) STRICT;
INSERT INTO origin VALUES (random());

CREATE TABLE files (
	id INTEGER PRIMARY KEY AUTOINCREMENT,
	space TEXT NOT NULL, -- 'uid:N' or 'shared'
	type TEXT NOT NULL, -- 'binary' or 'trace'
	digest TEXT NOT NULL,
	name TEXT NOT NULL, -- Only a label.
	size INTEGER NOT NULL,
	keep INTEGER NOT NULL, -- 1: data, removed only on request or by retention. 0: cache.
	build_id TEXT,
	since INTEGER NOT NULL, -- When it became what `keep` says. Decides who owns a build-id.
	facts TEXT NOT NULL, -- JSON: what the indexer or the trace's reader found.
	facts_version INTEGER NOT NULL, -- TS_INDEX_VERSION at that time.
	stored_at INTEGER NOT NULL, -- The latest upload.
	used_at INTEGER NOT NULL,
	kept_at INTEGER NOT NULL, -- The latest upload as data, its own or its binary's.
	-- Against the limits. Even a tiny file takes a block, and a compressed one may have long facts.
	charge INTEGER AS (max(size, length(facts), 4096)) STORED,
	-- Of a replica, whose rows mirror the bucket's records. Else NULL.
	record TEXT, -- The checksum of the latest.
	born INTEGER, -- The time of the earliest.
	looked_at INTEGER, -- When the row was last changed, or to the hour when it was confirmed.
	UNIQUE (digest, space, type)
) STRICT;

CREATE INDEX files_by_space ON files (space, type, digest);
CREATE INDEX cached_files_by_use ON files (used_at) WHERE NOT keep;
CREATE INDEX cached_files_by_space ON files (space, used_at) WHERE NOT keep;
CREATE INDEX data_by_age ON files (kept_at) WHERE keep;
CREATE INDEX files_by_look ON files (looked_at) WHERE looked_at IS NOT NULL;
CREATE INDEX data_by_size ON files (space, size) WHERE keep;

-- The sums of each space's charges, so that an upload need not add them up.
CREATE TABLE spaces (
	space TEXT PRIMARY KEY,
	data_bytes INTEGER NOT NULL,
	cache_bytes INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER charge_file AFTER INSERT ON files BEGIN
	INSERT INTO spaces VALUES (new.space, new.keep * new.charge, (NOT new.keep) * new.charge)
		ON CONFLICT DO UPDATE SET data_bytes = data_bytes + excluded.data_bytes,
			cache_bytes = cache_bytes + excluded.cache_bytes;
END;

CREATE TRIGGER move_charge AFTER UPDATE OF keep, facts ON files
WHEN new.keep != old.keep OR new.charge != old.charge BEGIN
	UPDATE spaces SET data_bytes = data_bytes + new.keep * new.charge - old.keep * old.charge,
		cache_bytes = cache_bytes + (NOT new.keep) * new.charge - (NOT old.keep) * old.charge
		WHERE space = new.space;
END;

CREATE TRIGGER refund_file AFTER DELETE ON files BEGIN
	UPDATE spaces SET data_bytes = data_bytes - old.keep * old.charge,
		cache_bytes = cache_bytes - (NOT old.keep) * old.charge WHERE space = old.space;
	DELETE FROM spaces WHERE space = old.space AND data_bytes = 0 AND cache_bytes = 0;
END;

-- The names under which other files look for this one: 'build-id:HEX', 'crc32:HEX',
-- 'debug-id:HEX', 'debuglink:CRC32', 'dwo:HEX', 'companion-of:DIGEST' and 'units-of:ID'.
CREATE TABLE file_keys (
	key TEXT NOT NULL,
	file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
	PRIMARY KEY (key, file)
) STRICT, WITHOUT ROWID;

CREATE INDEX file_keys_by_file ON file_keys (file);

-- One row if the folder is a replica's, else none.
CREATE TABLE object_store (
	location TEXT PRIMARY KEY, -- 's3://BUCKET/PREFIX'
	copied_bytes INTEGER NOT NULL -- The sum of the sizes in `copies`.
) STRICT;

-- The files that a replica has in files/. All are cache, since the bucket has them too.
CREATE TABLE copies (
	id INTEGER PRIMARY KEY,
	digest TEXT NOT NULL UNIQUE,
	size INTEGER NOT NULL,
	used_at INTEGER NOT NULL
) STRICT;

CREATE INDEX copies_by_use ON copies (used_at);

CREATE TRIGGER charge_copy AFTER INSERT ON copies BEGIN
	UPDATE object_store SET copied_bytes = copied_bytes + new.size;
END;

CREATE TRIGGER refund_copy AFTER DELETE ON copies BEGIN
	UPDATE object_store SET copied_bytes = copied_bytes - old.size;
END;

CREATE TRIGGER copy_goes_with_last_row AFTER DELETE ON files BEGIN
	DELETE FROM copies WHERE digest = old.digest AND
		NOT EXISTS (SELECT 1 FROM files WHERE digest = old.digest);
END;
