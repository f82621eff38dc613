-- Tables whose pages compress in different ways. Every run gives the same rows.
SELECT setseed(0.5);
CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance int, filler char(84));
INSERT INTO accounts SELECT i, i / 1000, 0, '' FROM generate_series(1, 15000) i;
CREATE TABLE orders (id uuid PRIMARY KEY, customer int, placed timestamptz, total numeric, status text, tags int[]);
INSERT INTO orders SELECT md5(i::text)::uuid, random() * 5000, '2020-01-01'::timestamptz + i * interval '1.37 s',
  round((random() * 500)::numeric, 2), (ARRAY['new', 'paid', 'shipped'])[1 + i % 3], ARRAY[i % 7, i % 100]
  FROM generate_series(1, 12000) i;
CREATE INDEX ON orders (customer);
CREATE INDEX ON orders USING gin (tags);
CREATE INDEX ON orders USING brin (placed);
CREATE TABLE notes (id serial, body text, area box);
INSERT INTO notes (body, area) SELECT description, box(point(objoid::int % 100, 0), point(200, objoid::int % 37))
  FROM pg_description ORDER BY objoid, classoid, objsubid;
CREATE INDEX ON notes USING hash (id);
CREATE INDEX ON notes USING gist (area);
CREATE INDEX ON notes USING spgist (body);
CREATE TABLE digests (id int, digest bytea);
INSERT INTO digests SELECT i, sha512(i::text::bytea) || sha512((-i)::text::bytea) FROM generate_series(1, 2000) i;
VACUUM FREEZE ANALYZE;
