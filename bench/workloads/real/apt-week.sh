# The WAL of the week, as one backlog: the load of apt, and then mostly page images.
source "$(dirname "${BASH_SOURCE[0]}")/apt.sh"
run() {
  load
  for _ in 1 2 3 4 5 6 7; do
    sql -c VACUUM
    for _ in 1 2 3 4 5 6; do churn 0.005; sql -c CHECKPOINT; done
  done
}
