-- As schema/catalog/007-tallies.sql, which explains the table.

CREATE TABLE tallies (
	space text COLLATE "C" PRIMARY KEY,
	binaries bigint NOT NULL,
	traces bigint NOT NULL,
	data_size bigint NOT NULL
);

CREATE FUNCTION tally(owner text, kind text, number bigint, bytes bigint) RETURNS void
LANGUAGE sql AS $$
	INSERT INTO tallies VALUES (owner, CAST(kind = 'binary' AS int) * number,
			CAST(kind = 'trace' AS int) * number, bytes)
		ON CONFLICT (space) DO UPDATE SET binaries = tallies.binaries + excluded.binaries,
			traces = tallies.traces + excluded.traces,
			data_size = tallies.data_size + excluded.data_size;
	DELETE FROM tallies WHERE space = owner AND binaries = 0 AND traces = 0;
$$;

SELECT tally(space, type, count(*), CAST(sum(CAST(keep AS int) * size) AS bigint))
FROM files WHERE NOT lost GROUP BY space, type;

CREATE FUNCTION tally_file() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	PERFORM tally(new.space, new.type, 1, CAST(new.keep AS int) * new.size) WHERE NOT new.lost;
	IF tg_op = 'UPDATE' AND NOT old.lost THEN
		PERFORM tally(old.space, old.type, -1, -CAST(old.keep AS int) * old.size);
	END IF;
	RETURN NULL;
END $$;

CREATE TRIGGER tally_file AFTER INSERT ON files FOR EACH ROW EXECUTE FUNCTION tally_file();
CREATE TRIGGER retally_file AFTER UPDATE ON files FOR EACH ROW
	WHEN ((old.keep, old.lost) != (new.keep, new.lost)) EXECUTE FUNCTION tally_file();

CREATE FUNCTION untally_files() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	PERFORM tally(space, type, -count(*), CAST(-sum(CAST(keep AS int) * size) AS bigint))
		FROM gone WHERE NOT lost GROUP BY space, type;
	RETURN NULL;
END $$;

CREATE TRIGGER untally_files AFTER DELETE ON files REFERENCING OLD TABLE AS gone
	FOR EACH STATEMENT EXECUTE FUNCTION untally_files();
