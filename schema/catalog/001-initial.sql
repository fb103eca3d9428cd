-- catalog.db: which files each caller has stored. The bytes are in files/, named by digest and
-- shared by all rows with that digest. Times are microseconds since 1970.

CREATE TABLE files (
	id INTEGER PRIMARY KEY AUTOINCREMENT,
	space TEXT NOT NULL, -- 'uid:N' or 'shared'
	type TEXT NOT NULL, -- 'binary' or 'trace'
	digest TEXT NOT NULL,
	name TEXT NOT NULL, -- Only a label.
	size INTEGER NOT NULL,
	keep INTEGER NOT NULL, -- 1: data, removed only on request. 0: cache.
	build_id TEXT,
	since INTEGER NOT NULL, -- When it became what `keep` says. Decides who owns a build-id.
	facts TEXT NOT NULL, -- JSON: what the indexer or the trace's reader found.
	facts_version INTEGER NOT NULL, -- TS_INDEX_VERSION at that time.
	stored_at INTEGER NOT NULL, -- The latest upload.
	used_at INTEGER NOT NULL,
	UNIQUE (digest, space, type)
) STRICT;

CREATE INDEX files_by_space ON files (space, type, digest);
CREATE INDEX cached_files_by_use ON files (used_at) WHERE NOT keep;

-- The names under which other files look for this one: 'build-id:HEX', 'crc32:HEX',
-- 'debuglink:CRC32', 'dwo:HEX', 'companion-of:DIGEST' and 'units-of:ID'.
CREATE TABLE file_keys (
	key TEXT NOT NULL,
	file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
	PRIMARY KEY (key, file)
) STRICT, WITHOUT ROWID;

CREATE INDEX file_keys_by_file ON file_keys (file);
