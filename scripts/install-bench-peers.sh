#!/bin/sh
# Installs what `npm run bench` compares Flotilla with: Kafka from Maven Central and NATS from its Go
# module, and builds a load driver for each. Needs a JDK (17 or later) and Go.
# Everything goes to $FLOTILLA_INTEROP_DIR, or else .cache/interop.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
for program in javac go; do
  command -v $program >/dev/null || { echo "Install $program, then run this again." >&2; exit 1; }
done

"$root/scripts/install-interop.sh"
target=$(cd "${FLOTILLA_INTEROP_DIR:-$root/.cache/interop}" && pwd)

javac -proc:none -cp "$target/kafka/*" -d "$target/kafka-driver" "$root"/scripts/bench/kafka/driver/*.java
cd "$root/scripts/bench/nats/driver"
GOBIN="$target/bin" go install . tool
