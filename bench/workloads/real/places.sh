# The world's cities: coordinates under GiST, arrays of names in many scripts under GIN.
source "$(dirname "${BASH_SOURCE[0]}")/common.bash"
load() {
  sql -c 'CREATE TABLE city (id int PRIMARY KEY, geoname int, name text, aliases text[], location point, feature text, country char(2), region text, population bigint, elevation int, zone text, changed date)' \
    -c 'CREATE INDEX ON city USING gist (location)' -c 'CREATE INDEX ON city USING gin (aliases)' -c 'CREATE INDEX ON city (country, name)'
  copy city
}
churn() { touch_rows city "$1" 'population = t.population + o.population % 999, changed = o.changed'; }
