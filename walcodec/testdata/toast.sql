-- Values that the server compresses: in their rows, in a TOAST table, and past the 64 KiB at which LZ4 changes its hash.
-- psql's variable n sets the size.
DROP SCHEMA IF EXISTS toasted CASCADE;
CREATE SCHEMA toasted;
SET search_path = toasted;
SELECT setseed(0.5);

CREATE FUNCTION words(count int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(left(md5(k::text), 3 + k % 9), CASE WHEN k % 5 = 0 THEN ' é the ' ELSE ' ' END)
    FROM (SELECT (random() ^ 3 * 400)::int AS k FROM generate_series(1, count)) w $$;
CREATE TABLE pglz (id int PRIMARY KEY, body text, doc jsonb);
CREATE TABLE lz4 (LIKE pglz INCLUDING ALL);
CREATE TABLE plain (LIKE pglz INCLUDING ALL);
ALTER TABLE plain ALTER body SET STORAGE EXTERNAL;
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
        EXECUTE 'ALTER TABLE lz4 ALTER body SET COMPRESSION lz4, ALTER doc SET COMPRESSION lz4';
    END IF;
END $$;

INSERT INTO pglz
SELECT i, words(CASE WHEN i % 100 = 1 THEN 10000 WHEN i % 10 = 2 THEN 1500 WHEN i % 3 = 0 THEN 300 ELSE 20 END),
       CASE WHEN i % 10 = 5 THEN (SELECT jsonb_object_agg(j, jsonb_build_array(i, words(4))) FROM generate_series(1, 100) j) END
FROM generate_series(1, :n / 4) i;
INSERT INTO lz4 SELECT id, body || '', doc || '{}' FROM pglz;
INSERT INTO plain SELECT id, body || '' FROM pglz WHERE id % 50 = 2;

-- The page images of these hold only a part of their neighbours' values.
CHECKPOINT;
UPDATE pglz SET body = 'new ' || body WHERE id % 50 = 2;
UPDATE lz4 SET body = 'new ' || body WHERE id % 50 = 2;
