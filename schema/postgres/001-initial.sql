-- The catalog of replicas. Times are microseconds since 1970.

CREATE FUNCTION microseconds() RETURNS bigint LANGUAGE sql AS
	'SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)';

-- One row. Every transaction begins by advancing its time, so writers take turns.
CREATE TABLE store (
	id bigint NOT NULL, -- The bucket's object `format` names it.
	version integer NOT NULL, -- How many migrations it has had.
	time bigint NOT NULL,
	reading bigint NOT NULL, -- Of microseconds(), at that time.
	-- In bytes or nanoseconds. NULL until it is set, or the first replica serves.
	data_limit bigint,
	total_data_limit bigint,
	retention bigint,
	cache_age bigint,
	cache_limit bigint
);

INSERT INTO store (id, version, time, reading)
VALUES (1 + floor(random() * 1e15), 0, microseconds(), microseconds());

-- These four are as in catalog.db, since the same SQL runs on both.
CREATE TABLE files (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	space text COLLATE "C" NOT NULL,
	type text COLLATE "C" NOT NULL,
	digest text COLLATE "C" NOT NULL,
	name text NOT NULL,
	size bigint NOT NULL,
	keep boolean NOT NULL,
	build_id text COLLATE "C",
	since bigint NOT NULL,
	facts text NOT NULL,
	facts_version integer NOT NULL,
	stored_at bigint NOT NULL,
	used_at bigint NOT NULL, -- Lookups do not change it here.
	kept_at bigint NOT NULL,
	charge bigint GENERATED ALWAYS AS (greatest(size, length(facts), 4096)) STORED,
	lost boolean NOT NULL DEFAULT FALSE,
	UNIQUE (digest, space, type)
);

CREATE INDEX files_by_space ON files (space, type, digest);
CREATE INDEX files_by_build_id ON files (build_id);
CREATE INDEX cached_files_by_age ON files (stored_at) WHERE NOT keep;
CREATE INDEX cached_files_by_space ON files (space, stored_at) WHERE NOT keep;
CREATE INDEX data_by_age ON files (kept_at) WHERE keep;
CREATE INDEX data_by_size ON files (space, size) WHERE keep;
CREATE INDEX lost_files ON files (digest) WHERE lost;

-- Replicas write at least once a minute, so a longer step is downtime or a wrong date. It counts as
-- five minutes, unless there is no file that it could age.
CREATE FUNCTION advance_time() RETURNS TABLE ("time" bigint, version integer) LANGUAGE sql AS $$
	SELECT FROM store FOR UPDATE; -- The clock is read in the order of the commits.
	UPDATE store SET reading = clock.now, time = store.time + greatest(1,
		least(clock.now - reading, CASE WHEN EXISTS (SELECT 1 FROM files) THEN 300000000 END))
	FROM (SELECT microseconds() AS now) AS clock RETURNING store.time, store.version
$$;

CREATE TABLE file_keys (
	key text COLLATE "C" NOT NULL,
	file bigint NOT NULL REFERENCES files ON DELETE CASCADE,
	PRIMARY KEY (key, file)
);

CREATE INDEX file_keys_by_file ON file_keys (file);

CREATE TABLE spaces (
	space text COLLATE "C" PRIMARY KEY,
	data_bytes bigint NOT NULL,
	cache_bytes bigint NOT NULL
);

CREATE TABLE removals (
	digest text COLLATE "C" NOT NULL,
	space text COLLATE "C" NOT NULL,
	type text COLLATE "C" NOT NULL,
	since bigint NOT NULL,
	removed_at bigint NOT NULL,
	PRIMARY KEY (digest, space, type)
);

CREATE TABLE holds (
	space text COLLATE "C" NOT NULL,
	id text NOT NULL,
	since bigint NOT NULL,
	expires_at bigint NOT NULL,
	PRIMARY KEY (space, id)
);

-- What is, or may be, in the bucket. daemon/store/replica/objects.c has the rules.
CREATE TABLE objects (
	name text COLLATE "C" PRIMARY KEY,
	digest text COLLATE "C" NOT NULL, -- Of the file that it is a copy or an index of.
	index_key text COLLATE "C" NOT NULL, -- '' for a copy.
	size bigint NOT NULL,
	state text NOT NULL CHECK (state IN ('pending', 'live', 'lost', 'abandoned', 'retired')),
	-- When a pending one is abandoned, a live one retired, or a lost one looked for again.
	due_at bigint
);

CREATE INDEX objects_by_digest ON objects (digest);
CREATE INDEX objects_by_index_key ON objects (index_key) WHERE index_key != '';
CREATE INDEX objects_by_due_time ON objects (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX objects_by_state ON objects (state) WHERE state != 'live';

-- The keys and digests whose searches have changed, by the time of the transaction. With '' for a
-- space, no space has that digest any more.
CREATE TABLE changes (
	time bigint NOT NULL,
	space text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL
);

CREATE INDEX changes_by_time ON changes (time);
INSERT INTO changes SELECT time, 'shared', '' FROM store;

CREATE FUNCTION announce_changes() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	NOTIFY tracesym;
	RETURN NULL;
END $$;

CREATE TRIGGER announce AFTER INSERT ON changes EXECUTE FUNCTION announce_changes();

CREATE FUNCTION log_key() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	INSERT INTO changes SELECT time, space, new.key FROM store, files WHERE files.id = new.file;
	RETURN NULL;
END $$;

CREATE TRIGGER log_key AFTER INSERT ON file_keys FOR EACH ROW EXECUTE FUNCTION log_key();

CREATE FUNCTION log_file() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
	changed files := coalesce(new, old);
BEGIN
	INSERT INTO changes SELECT time, changed.space, key FROM store, (SELECT changed.digest AS key
		UNION ALL SELECT key FROM file_keys WHERE file = changed.id) AS keys;
	RETURN changed;
END $$;

CREATE TRIGGER log_insertion AFTER INSERT ON files FOR EACH ROW EXECUTE FUNCTION log_file();
CREATE TRIGGER log_update AFTER UPDATE ON files FOR EACH ROW
	WHEN ((old.name, old.keep, old.facts, old.facts_version, old.stored_at, old.lost) !=
		(new.name, new.keep, new.facts, new.facts_version, new.stored_at, new.lost))
	EXECUTE FUNCTION log_file();
-- Before, while it still has its keys.
CREATE TRIGGER log_deletion BEFORE DELETE ON files FOR EACH ROW EXECUTE FUNCTION log_file();

CREATE FUNCTION charge_space(owner text, keep boolean, bytes bigint) RETURNS void LANGUAGE sql AS $$
	INSERT INTO spaces VALUES (owner, CAST(keep AS int) * bytes, CAST(NOT keep AS int) * bytes)
		ON CONFLICT (space) DO UPDATE SET data_bytes = spaces.data_bytes + excluded.data_bytes,
			cache_bytes = spaces.cache_bytes + excluded.cache_bytes;
	DELETE FROM spaces WHERE space = owner AND data_bytes = 0 AND cache_bytes = 0;
$$;

CREATE FUNCTION charge_file() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	PERFORM charge_space(new.space, new.keep, new.charge);
	IF tg_op = 'UPDATE' THEN
		PERFORM charge_space(old.space, old.keep, -old.charge);
	END IF;
	RETURN NULL;
END $$;

CREATE TRIGGER charge_new_file AFTER INSERT ON files FOR EACH ROW EXECUTE FUNCTION charge_file();
CREATE TRIGGER charge_file AFTER UPDATE ON files FOR EACH ROW
	WHEN ((old.keep, old.charge) != (new.keep, new.charge)) EXECUTE FUNCTION charge_file();

-- For a whole statement, since a program with split DWARF takes thousands of rows along.
CREATE FUNCTION release_files() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	PERFORM charge_space(space, keep, CAST(-sum(charge) AS bigint)) FROM gone GROUP BY space, keep;
	WITH unused AS (SELECT DISTINCT digest FROM gone
		WHERE (SELECT 1 FROM files WHERE digest = gone.digest LIMIT 1) IS NULL),
	retired AS (UPDATE objects SET state = 'retired'
		WHERE digest = ANY (ARRAY(SELECT digest FROM unused)) AND state IN ('live', 'lost'))
	INSERT INTO changes SELECT time, '', digest FROM store, unused;
	RETURN NULL;
END $$;

CREATE TRIGGER release_files AFTER DELETE ON files REFERENCING OLD TABLE AS gone
	FOR EACH STATEMENT EXECUTE FUNCTION release_files();
