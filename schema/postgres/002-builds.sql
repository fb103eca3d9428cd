-- As schema/catalog/006-builds.sql, which explains the tables.

CREATE TABLE builds (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	space text COLLATE "C" NOT NULL,
	owner text COLLATE "C" NOT NULL,
	labels text COLLATE "C" NOT NULL,
	trace text COLLATE "C" NOT NULL,
	description text NOT NULL,
	is_exempt boolean NOT NULL,
	uploaded_at bigint NOT NULL,
	file_count bigint NOT NULL DEFAULT 0,
	bytes bigint NOT NULL DEFAULT 0,
	UNIQUE (space, owner, labels, trace)
);

CREATE INDEX builds_by_time ON builds (space, uploaded_at, id) WHERE labels != '';
CREATE INDEX builds_by_trace ON builds (trace, space);

CREATE TABLE labels (
	space text COLLATE "C" NOT NULL,
	label text COLLATE "C" NOT NULL,
	build bigint NOT NULL REFERENCES builds ON DELETE CASCADE,
	PRIMARY KEY (build, label)
);

CREATE INDEX labels_by_text ON labels (space, label, build);

CREATE TABLE uploads (
	file bigint NOT NULL REFERENCES files ON DELETE CASCADE,
	build bigint NOT NULL REFERENCES builds,
	size bigint NOT NULL,
	uploaded_at bigint NOT NULL,
	kept_at bigint,
	PRIMARY KEY (file, build)
);

CREATE INDEX uploads_by_build ON uploads (build, file);
CREATE INDEX uploads_by_age ON uploads (kept_at);

CREATE FUNCTION count_uploads() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
	sign integer := CASE tg_op WHEN 'INSERT' THEN 1 ELSE -1 END;
	sums record;
BEGIN
	FOR sums IN SELECT build, count(*) AS files, sum(size) AS bytes FROM changed GROUP BY build LOOP
		UPDATE builds SET file_count = file_count + sign * sums.files,
			bytes = builds.bytes + sign * sums.bytes WHERE id = sums.build;
		DELETE FROM builds WHERE id = sums.build AND file_count = 0;
	END LOOP;
	RETURN NULL;
END $$;

CREATE TRIGGER count_uploads AFTER INSERT ON uploads REFERENCING NEW TABLE AS changed
	FOR EACH STATEMENT EXECUTE FUNCTION count_uploads();
CREATE TRIGGER discount_uploads AFTER DELETE ON uploads REFERENCING OLD TABLE AS changed
	FOR EACH STATEMENT EXECUTE FUNCTION count_uploads();

-- SQLite's, so that the same SQL runs on both.
CREATE FUNCTION join_with_comma(text, text) RETURNS text LANGUAGE sql IMMUTABLE STRICT AS
	$$ SELECT $1 || ',' || $2 $$;
CREATE AGGREGATE group_concat(text) (sfunc = join_with_comma, stype = text);

ALTER TABLE files
	ADD COLUMN owner text COLLATE "C" NOT NULL DEFAULT '',
	ADD COLUMN uploaded_at bigint NOT NULL DEFAULT 0,
	ADD COLUMN is_exempt boolean NOT NULL DEFAULT FALSE,
	ADD COLUMN build_count bigint NOT NULL DEFAULT 0,
	ADD COLUMN builds text NOT NULL DEFAULT '',
	ADD COLUMN title text NOT NULL DEFAULT '',
	ADD COLUMN bindings text NOT NULL DEFAULT '',
	ADD COLUMN link_id text COLLATE "C",
	ADD COLUMN shared_at bigint;
ALTER TABLE files ADD COLUMN caption text COLLATE "C" GENERATED ALWAYS AS
	(lower((CASE WHEN title = '' THEN name ELSE title || ' ' || name END) COLLATE "C")) STORED;

UPDATE files SET uploaded_at = stored_at,
	owner = CASE WHEN keep AND space != 'shared' THEN space ELSE '' END;
INSERT INTO builds (space, owner, labels, trace, description, is_exempt, uploaded_at)
SELECT space, owner, '', '', '', FALSE, max(uploaded_at) FROM files WHERE keep GROUP BY space, owner;
INSERT INTO uploads SELECT files.id, builds.id, size, files.uploaded_at, kept_at
FROM files JOIN builds USING (space, owner) WHERE keep;

CREATE INDEX expiring_data ON files (kept_at) WHERE keep AND NOT is_exempt;
CREATE INDEX data_in_order_of_time ON files (space, type, uploaded_at, digest, lost) WHERE keep;
CREATE INDEX data_in_order_of_name ON files (space, type, caption, digest, lost) WHERE keep;
CREATE INDEX data_in_order_of_size ON files (space, type, size, digest, lost) WHERE keep;
CREATE INDEX files_by_link ON files (link_id) WHERE link_id IS NOT NULL;

CREATE TRIGGER log_notes AFTER UPDATE ON files FOR EACH ROW
	WHEN ((old.builds, old.build_count, old.title, old.bindings) !=
		(new.builds, new.build_count, new.title, new.bindings))
	EXECUTE FUNCTION log_file();

CREATE TABLE captions (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	space text COLLATE "C" NOT NULL,
	type text COLLATE "C" NOT NULL,
	caption text COLLATE "C" NOT NULL,
	UNIQUE (space, type, caption)
);

CREATE TABLE caption_parts (
	space text COLLATE "C" NOT NULL,
	type text COLLATE "C" NOT NULL,
	part text COLLATE "C" NOT NULL,
	caption bigint NOT NULL,
	PRIMARY KEY (space, type, part, caption)
);

CREATE FUNCTION parts_of(caption text) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS
	'SELECT DISTINCT substr(caption, n, 32) FROM generate_series(1, length(caption)) AS n';

CREATE FUNCTION split_caption() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	INSERT INTO caption_parts SELECT new.space, new.type, parts_of(new.caption), new.id
		WHERE tg_op = 'INSERT';
	DELETE FROM caption_parts WHERE tg_op = 'DELETE' AND space = old.space AND type = old.type AND
		caption = old.id AND part = ANY (ARRAY(SELECT parts_of(old.caption)));
	RETURN NULL;
END $$;

CREATE TRIGGER split_caption AFTER INSERT OR DELETE ON captions FOR EACH ROW
	EXECUTE FUNCTION split_caption();

CREATE FUNCTION track_caption() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	IF tg_op != 'DELETE' THEN
		INSERT INTO captions (space, type, caption) VALUES (new.space, new.type, new.caption)
			ON CONFLICT DO NOTHING;
	END IF;
	IF tg_op != 'INSERT' AND (SELECT digest FROM files WHERE space = old.space AND
		type = old.type AND caption = old.caption AND keep ORDER BY digest LIMIT 1) IS NULL THEN
		DELETE FROM captions WHERE space = old.space AND type = old.type AND caption = old.caption;
	END IF;
	RETURN NULL;
END $$;

CREATE TRIGGER add_caption AFTER INSERT ON files FOR EACH ROW WHEN (new.keep)
	EXECUTE FUNCTION track_caption();
CREATE TRIGGER change_caption AFTER UPDATE ON files FOR EACH ROW
	WHEN (new.keep AND (NOT old.keep OR new.caption != old.caption))
	EXECUTE FUNCTION track_caption();
CREATE TRIGGER drop_caption AFTER DELETE ON files FOR EACH ROW WHEN (old.keep)
	EXECUTE FUNCTION track_caption();

INSERT INTO captions (space, type, caption) SELECT DISTINCT space, type, caption FROM files WHERE keep;
