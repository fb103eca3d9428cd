-- cache.db: what can be computed again from the catalog's files. Times are microseconds since 1970.

CREATE TABLE indexes (
	generation INTEGER PRIMARY KEY AUTOINCREMENT,
	key TEXT NOT NULL UNIQUE, -- A digest of the index version and of the files that it was made from.
	build_id TEXT,
	summary TEXT NOT NULL, -- JSON: the image's size and the indexer's warnings.
	size INTEGER NOT NULL, -- Of the blocks as stored.
	used_at INTEGER NOT NULL
) STRICT;

-- Generations start at the present, so that none comes back after the cache has been lost.
INSERT INTO sqlite_sequence VALUES ('indexes', CAST((julianday() - 2440587.5) * 86400e6 AS INTEGER));

CREATE INDEX indexes_by_use ON indexes (used_at);

CREATE TABLE index_files (
	digest TEXT NOT NULL,
	generation INTEGER NOT NULL REFERENCES indexes ON DELETE CASCADE,
	PRIMARY KEY (digest, generation)
) STRICT, WITHOUT ROWID;

CREATE INDEX index_files_by_index ON index_files (generation);

CREATE TABLE index_blocks (
	generation INTEGER NOT NULL REFERENCES indexes ON DELETE CASCADE,
	number INTEGER NOT NULL,
	bytes BLOB NOT NULL, -- One zstd frame with a checksum.
	PRIMARY KEY (generation, number)
) STRICT;

-- Finished replies of jobs.
CREATE TABLE results (
	id INTEGER PRIMARY KEY AUTOINCREMENT,
	key TEXT NOT NULL UNIQUE, -- A digest of the caller, the job, its options, traces and indexes.
	size INTEGER NOT NULL,
	used_at INTEGER NOT NULL,
	bytes BLOB NOT NULL -- One zstd frame with a checksum.
) STRICT;

CREATE INDEX results_by_use ON results (used_at);

CREATE TABLE result_indexes (
	generation INTEGER NOT NULL REFERENCES indexes ON DELETE CASCADE,
	result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
	PRIMARY KEY (generation, result)
) STRICT, WITHOUT ROWID;

CREATE INDEX result_indexes_by_result ON result_indexes (result);

CREATE TRIGGER results_go_with_their_index BEFORE DELETE ON indexes BEGIN
	DELETE FROM results WHERE id IN
		(SELECT result FROM result_indexes WHERE generation = old.generation);
END;

-- One row: what the indexes and results take, with 1 KiB for the rows that describe each.
CREATE TABLE usage (bytes INTEGER NOT NULL) STRICT;
INSERT INTO usage VALUES (0);

CREATE TRIGGER charge_index AFTER INSERT ON indexes BEGIN
	UPDATE usage SET bytes = bytes + new.size + 1024;
END;

CREATE TRIGGER resize_index AFTER UPDATE OF size ON indexes BEGIN
	UPDATE usage SET bytes = bytes + new.size - old.size;
END;

CREATE TRIGGER refund_index AFTER DELETE ON indexes BEGIN
	UPDATE usage SET bytes = bytes - old.size - 1024;
END;

CREATE TRIGGER charge_result AFTER INSERT ON results BEGIN
	UPDATE usage SET bytes = bytes + new.size + 1024;
END;

CREATE TRIGGER refund_result AFTER DELETE ON results BEGIN
	UPDATE usage SET bytes = bytes - old.size - 1024;
END;

-- Input that crashed the indexer, so that it is not tried over and over.
CREATE TABLE failures (
	key TEXT PRIMARY KEY, -- Made like an index's.
	message TEXT NOT NULL,
	failed_at INTEGER NOT NULL
) STRICT;
