-- What each space holds, less its lost files, so that a status request need not count it.
CREATE TABLE tallies (
	space TEXT PRIMARY KEY,
	binaries INTEGER NOT NULL,
	traces INTEGER NOT NULL,
	data_size INTEGER NOT NULL -- By the files' sizes, where `spaces` goes by their charges.
) WITHOUT ROWID;

INSERT INTO tallies SELECT space, sum(type = 'binary'), sum(type = 'trace'), sum(keep * size)
FROM files WHERE NOT lost AND type != 'copy' GROUP BY space;

CREATE TRIGGER tally_file AFTER INSERT ON files WHEN NOT new.lost AND new.type != 'copy' BEGIN
	INSERT INTO tallies
		VALUES (new.space, new.type = 'binary', new.type = 'trace', new.keep * new.size)
		ON CONFLICT (space) DO UPDATE SET binaries = binaries + excluded.binaries,
			traces = traces + excluded.traces, data_size = data_size + excluded.data_size;
END;

CREATE TRIGGER retally_file AFTER UPDATE OF keep, lost ON files
WHEN new.keep != old.keep OR new.lost != old.lost BEGIN
	INSERT INTO tallies VALUES (new.space, (old.lost - new.lost) * (new.type = 'binary'),
			(old.lost - new.lost) * (new.type = 'trace'),
			((new.keep AND NOT new.lost) - (old.keep AND NOT old.lost)) * new.size)
		ON CONFLICT (space) DO UPDATE SET binaries = binaries + excluded.binaries,
			traces = traces + excluded.traces, data_size = data_size + excluded.data_size;
	DELETE FROM tallies WHERE space = new.space AND binaries = 0 AND traces = 0;
END;

CREATE TRIGGER untally_file AFTER DELETE ON files WHEN NOT old.lost BEGIN
	UPDATE tallies SET binaries = binaries - (old.type = 'binary'),
		traces = traces - (old.type = 'trace'), data_size = data_size - old.keep * old.size
		WHERE space = old.space;
	DELETE FROM tallies WHERE space = old.space AND binaries = 0 AND traces = 0;
END;
