-- Release 0.1.0 put what publishers and anonymous callers sent for one job into the shared space,
-- where every caller could read it. It cannot be told from what the daemon fetched, which is
-- cache too and is fetched again.
DELETE FROM file_keys WHERE file IN (SELECT id FROM files WHERE space = 'shared' AND NOT keep);
DELETE FROM files WHERE space = 'shared' AND NOT keep;
