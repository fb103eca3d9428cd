-- Who uploaded each file of data, and with which labels. A file stays while it has an upload.
-- `uploaded_at` is by the calendar, to be shown. `kept_at` is by the catalog's clock.

-- What one caller has uploaded with one set of labels, or has bound to one trace.
CREATE TABLE builds (
	id INTEGER PRIMARY KEY AUTOINCREMENT,
	space TEXT NOT NULL,
	owner TEXT NOT NULL, -- '' if it is not known.
	labels TEXT NOT NULL, -- Sorted lines of KEY=VALUE, or ''.
	trace TEXT NOT NULL, -- A digest, or ''.
	description TEXT NOT NULL, -- The labels and the owner, as members of a JSON object.
	is_exempt INTEGER NOT NULL, -- From the retention.
	uploaded_at INTEGER NOT NULL,
	file_count INTEGER NOT NULL DEFAULT 0,
	bytes INTEGER NOT NULL DEFAULT 0,
	UNIQUE (space, owner, labels, trace)
);

CREATE INDEX builds_by_time ON builds (space, uploaded_at, id) WHERE labels != '';
CREATE INDEX builds_by_trace ON builds (trace, space);

CREATE TABLE labels (
	build INTEGER NOT NULL REFERENCES builds ON DELETE CASCADE,
	label TEXT NOT NULL, -- KEY=VALUE
	space TEXT NOT NULL,
	PRIMARY KEY (build, label)
) WITHOUT ROWID;

CREATE INDEX labels_by_text ON labels (space, label, build);

CREATE TABLE uploads (
	file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
	build INTEGER NOT NULL REFERENCES builds,
	size INTEGER NOT NULL, -- The file's, which is gone when a trigger needs it.
	uploaded_at INTEGER NOT NULL,
	kept_at INTEGER, -- NULL if the build is exempt.
	PRIMARY KEY (file, build)
) WITHOUT ROWID;

CREATE INDEX uploads_by_build ON uploads (build, file);
CREATE INDEX uploads_by_age ON uploads (kept_at);

CREATE TRIGGER count_upload AFTER INSERT ON uploads BEGIN
	UPDATE builds SET file_count = file_count + 1, bytes = bytes + new.size WHERE id = new.build;
END;

CREATE TRIGGER discount_upload AFTER DELETE ON uploads BEGIN
	UPDATE builds SET file_count = file_count - 1, bytes = bytes - old.size WHERE id = old.build;
	DELETE FROM builds WHERE id = old.build AND file_count = 0;
END;

-- A summary of the file's uploads, so that neither an answer nor a list has to read them.
ALTER TABLE files ADD COLUMN owner TEXT NOT NULL DEFAULT '';
ALTER TABLE files ADD COLUMN uploaded_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN is_exempt INTEGER NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN build_count INTEGER NOT NULL DEFAULT 0; -- Of those with labels.
ALTER TABLE files ADD COLUMN builds TEXT NOT NULL DEFAULT ''; -- The newest, as items of a JSON array.

-- Of a trace.
ALTER TABLE files ADD COLUMN title TEXT NOT NULL DEFAULT '';
ALTER TABLE files ADD COLUMN bindings TEXT NOT NULL DEFAULT ''; -- JSON: daemon/store/notes.h
ALTER TABLE files ADD COLUMN link_id TEXT; -- Names this very row.
ALTER TABLE files ADD COLUMN shared_at INTEGER; -- NULL unless colleagues may read it.

-- What a list is searched and sorted by.
ALTER TABLE files ADD COLUMN caption TEXT AS
	(lower(CASE WHEN title = '' THEN name ELSE title || ' ' || name END));

UPDATE files SET uploaded_at = stored_at,
	owner = CASE WHEN keep AND space != 'shared' THEN space ELSE '' END;
INSERT INTO builds (space, owner, labels, trace, description, is_exempt, uploaded_at)
SELECT space, owner, '', '', '', 0, max(uploaded_at) FROM files WHERE keep GROUP BY space, owner;
INSERT INTO uploads SELECT files.id, builds.id, size, files.uploaded_at, kept_at
FROM files JOIN builds USING (space, owner) WHERE keep;

CREATE INDEX expiring_data ON files (kept_at) WHERE keep AND NOT is_exempt;
CREATE INDEX data_in_order_of_time ON files (space, type, uploaded_at, digest, lost) WHERE keep;
CREATE INDEX data_in_order_of_name ON files (space, type, caption, digest, lost) WHERE keep;
CREATE INDEX data_in_order_of_size ON files (space, type, size, digest, lost) WHERE keep;
CREATE INDEX files_by_build_id ON files (build_id);
CREATE INDEX files_by_link ON files (link_id) WHERE link_id IS NOT NULL;

-- The distinct captions of data, and 32 characters of each from every position. A text is found
-- anywhere in a caption as the start of such a part.
CREATE TABLE captions (
	id INTEGER PRIMARY KEY,
	space TEXT NOT NULL,
	type TEXT NOT NULL,
	caption TEXT NOT NULL,
	UNIQUE (space, type, caption)
);

CREATE TABLE caption_parts (
	space TEXT NOT NULL,
	type TEXT NOT NULL,
	part TEXT NOT NULL,
	caption INTEGER NOT NULL,
	PRIMARY KEY (space, type, part, caption)
) WITHOUT ROWID;

-- A trigger cannot count by itself.
CREATE TABLE positions (n INTEGER PRIMARY KEY);
WITH RECURSIVE counted (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM counted WHERE n < 511)
INSERT INTO positions SELECT n FROM counted;

CREATE TRIGGER split_caption AFTER INSERT ON captions BEGIN
	INSERT INTO caption_parts SELECT DISTINCT new.space, new.type, substr(new.caption, n, 32), new.id
		FROM positions WHERE n <= length(new.caption);
END;

CREATE TRIGGER drop_caption_parts AFTER DELETE ON captions BEGIN
	DELETE FROM caption_parts WHERE space = old.space AND type = old.type AND caption = old.id AND
		part IN (SELECT substr(old.caption, n, 32) FROM positions WHERE n <= length(old.caption));
END;

CREATE TRIGGER add_caption AFTER INSERT ON files WHEN new.keep BEGIN
	INSERT INTO captions (space, type, caption) VALUES (new.space, new.type, new.caption)
		ON CONFLICT (space, type, caption) DO NOTHING;
END;

CREATE TRIGGER change_caption AFTER UPDATE OF keep, name, title ON files
WHEN new.keep AND (NOT old.keep OR new.caption != old.caption) BEGIN
	INSERT INTO captions (space, type, caption) VALUES (new.space, new.type, new.caption)
		ON CONFLICT (space, type, caption) DO NOTHING;
	DELETE FROM captions WHERE space = old.space AND type = old.type AND caption = old.caption AND
		NOT EXISTS (SELECT 1 FROM files
			WHERE space = old.space AND type = old.type AND caption = old.caption AND keep);
END;

CREATE TRIGGER drop_caption AFTER DELETE ON files WHEN old.keep BEGIN
	DELETE FROM captions WHERE space = old.space AND type = old.type AND caption = old.caption AND
		NOT EXISTS (SELECT 1 FROM files
			WHERE space = old.space AND type = old.type AND caption = old.caption AND keep);
END;

INSERT INTO captions (space, type, caption) SELECT DISTINCT space, type, caption FROM files WHERE keep;
