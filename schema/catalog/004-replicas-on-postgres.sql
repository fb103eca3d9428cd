-- A replica's catalog is in PostgreSQL, so its folder no longer mirrors the bucket. The files that
-- it has copied are cache in a space of their own. The columns `record`, `born` and `looked_at` of
-- `files` and `copied_bytes` of `object_store` are unused; SQLite before 3.35 cannot drop them.
DROP TRIGGER copy_goes_with_last_row;
DROP INDEX files_by_look;

DELETE FROM files WHERE EXISTS (SELECT 1 FROM object_store);
INSERT INTO files (space, type, digest, name, size, keep, facts, facts_version, since, stored_at,
	used_at, kept_at)
SELECT 'copies', 'copy', digest, '', size, 0, '{}', 0, 0, 0, 0, 0 FROM copies;

DROP TABLE copies;
