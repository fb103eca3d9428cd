-- catalog-cache.db: what a replica's database has answered.

-- One row: the time of the latest change in the database that `searches` takes into account.
CREATE TABLE progress (time INTEGER NOT NULL);
INSERT INTO progress VALUES (0);

CREATE TABLE searches (
	id INTEGER PRIMARY KEY,
	key TEXT NOT NULL, -- Or a digest.
	space TEXT NOT NULL,
	type TEXT NOT NULL, -- '' for a key.
	-- 'current'; 'changed', to be repeated soon; or 'doubtful', to be repeated when it is needed.
	state TEXT NOT NULL,
	UNIQUE (key, space, type)
);

CREATE INDEX changed_searches ON searches (id) WHERE state = 'changed';

-- What each found, in order.
CREATE TABLE found (
	search INTEGER NOT NULL REFERENCES searches ON DELETE CASCADE,
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	name TEXT NOT NULL,
	size INTEGER NOT NULL,
	keep INTEGER NOT NULL,
	own INTEGER NOT NULL,
	since INTEGER NOT NULL,
	facts TEXT NOT NULL,
	facts_version INTEGER NOT NULL,
	space TEXT NOT NULL,
	owner TEXT NOT NULL,
	uploaded_at INTEGER NOT NULL,
	build_count INTEGER NOT NULL,
	builds TEXT NOT NULL,
	title TEXT NOT NULL,
	bindings TEXT NOT NULL,
	has_link INTEGER NOT NULL,
	shared_at INTEGER NOT NULL
);

CREATE INDEX found_by_search ON found (search);

-- For the status while the database is down.
CREATE TABLE counts (
	space TEXT PRIMARY KEY,
	usage BLOB NOT NULL -- A struct ts_store_usage.
);
