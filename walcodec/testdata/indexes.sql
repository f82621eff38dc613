-- GIN, GiST and the columns that the extended operations are for. psql's variable n sets the size.
DROP SCHEMA IF EXISTS indexed CASCADE;
CREATE SCHEMA indexed;
SET search_path = indexed;
SELECT setseed(0.25);

-- The word 0 is in every row, and gets a posting tree.
CREATE TABLE words (id int, merged text[], direct int[]);
CREATE INDEX pending ON words USING gin (merged) WITH (gin_pending_list_limit = 64);
CREATE INDEX direct ON words USING gin (direct) WITH (fastupdate = off);
CREATE PROCEDURE add_words(first int, last int) LANGUAGE sql AS $$
    INSERT INTO words SELECT i, ARRAY['0', 'w' || floor(random() ^ 3 * 900), 'w' || floor(random() ^ 3 * 900), 'g' || i % 7, 'h' || i % 7],
        CASE WHEN i % 100 > 0 THEN ARRAY[0, floor(random() ^ 3 * 500)::int] END
    FROM generate_series(first, last) i
$$;
CALL add_words(1, 2 * :n);
CREATE INDEX built ON words USING gin (merged);
DELETE FROM words WHERE id % 13 = 0;
VACUUM words;
-- These rows fill the gaps, and so go into the middle of the lists.
CALL add_words(1, :n / 4);
DELETE FROM words WHERE id % 101 = 1;
VACUUM words;

CREATE TABLE parcels (
    id int PRIMARY KEY, balance int, created timestamptz, updated timestamptz, place point, weight real,
    code text, name text, path text, city text, country text);
CREATE INDEX places ON parcels USING gist (place);
INSERT INTO parcels
SELECT i, floor(random() * 2000) - 1000, at, at + random() * interval '1 ms',
    point(round(random()::numeric * 90, 3), round(random()::numeric * -90, 3)), round(random()::numeric * 30, 1),
    'P-' || floor(random() * 1e6), name, '/files/' || name || '/index.html', left(md5(city::text), 8 + city % 3), left(md5(city || '!'), 5 + city % 4)
FROM (SELECT i, timestamptz '2020-01-01' + random() * interval '900 days' AS at, left(md5(i::text), 8 + i % 5) AS name, floor(random() * 40)::int AS city
    FROM generate_series(1, :n) i) AS source;

CREATE TABLE vectors (embedding real[]);
INSERT INTO vectors SELECT ARRAY(SELECT random() - 0.5 + 0 * i FROM generate_series(1, 256)) FROM generate_series(1, :n / 40) i;

-- Updates within a page, which is pruned again and again.
CREATE TABLE counters (id int PRIMARY KEY, count int);
INSERT INTO counters SELECT i, 1000000 * i FROM generate_series(1, 5) i;
CREATE PROCEDURE count_up(times int) LANGUAGE plpgsql AS $$
DECLARE chosen int;
BEGIN
    FOR i IN 1..times LOOP
        chosen := 1 + floor(random() * 5);
        UPDATE counters SET count = count + 1 WHERE id = chosen;
        COMMIT;
    END LOOP;
END $$;
CALL count_up(:n);

-- A field that grows moves all after it.
CREATE TABLE states (id int, state text, note text) WITH (fillfactor = 40);
INSERT INTO states SELECT i, 'new', md5(i::text) || md5(-i || '') FROM generate_series(1, :n / 4) i;
UPDATE states SET state = 'shipped', note = note || '!';
