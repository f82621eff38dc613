# GIN as it is commonly used: full text, trigrams, and jsonb under both operator classes.
# The indexes are built on three quarters of the rows, and the rest go through the pending lists.
source "$(dirname "${BASH_SOURCE[0]}")/common.bash"
load() {
  sql -c 'CREATE UNLOGGED TABLE package (id int, name text, version text, arch text, section text, priority text, maintainer text, installed_size int, size bigint, homepage text, description text, filename text, sha256 text)' \
    -c 'CREATE UNLOGGED TABLE component (id int, name text, package text, doc jsonb)' -c 'CREATE UNLOGGED TABLE document (id int, path text, body text)'
  copy package; copy component; copy document
  sql <<'SQL'
CREATE EXTENSION pg_trgm;
CREATE TABLE summary (id int PRIMARY KEY, name text, description text);
CREATE TABLE metadata (id int PRIMARY KEY, doc jsonb);
CREATE TABLE manual (id int PRIMARY KEY, body text);
CREATE PROCEDURE fill(early bool) LANGUAGE sql AS $$
  INSERT INTO summary SELECT id, name, description FROM package WHERE (id % 4 > 0) = early;
  INSERT INTO metadata SELECT id, doc FROM component WHERE (id % 4 > 0) = early;
  INSERT INTO manual SELECT id, left(body, 4000) FROM document WHERE (id % 4 > 0) = early;
$$;
CALL fill(true);
CREATE INDEX ON summary USING gin (to_tsvector('english', description));
CREATE INDEX ON summary USING gin (name gin_trgm_ops);
CREATE INDEX ON metadata USING gin (doc);
CREATE INDEX ON metadata USING gin (doc jsonb_path_ops);
CREATE INDEX ON manual USING gin (to_tsvector('english', body));
CALL fill(false);
DROP TABLE package, component, document CASCADE;
SQL
}
churn() {
  touch_rows summary "$1" 'description = o.description'
  touch_rows metadata "$1" "doc = jsonb_set(t.doc, '{Checked}', to_jsonb(clock_timestamp()))"
  touch_rows manual "$1" "body = left(o.body, 200) || t.body"
}
