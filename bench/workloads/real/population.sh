# The United Nations' population figures by country, year, sex and age: narrow rows of numbers.
source "$(dirname "${BASH_SOURCE[0]}")/common.bash"
load() {
  sql -c 'CREATE TABLE population (id int PRIMARY KEY, location int, name text, variant text, year smallint, sex text, ages text, thousands numeric)'
  copy population
  sql -c 'CREATE INDEX ON population (location, year)'
}
churn() { touch_rows population "$1" 'thousands = round(t.thousands + o.thousands / 1000, 3)'; }
