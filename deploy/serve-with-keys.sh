#!/bin/sh
# Runs `freshrec serve` with the keys that are kept in the given folder, and makes them the first time.
set -eu

for file in "$1/api_key" "$1/admin_key"; do
    [ -s "$file" ] || (umask 077 && python -c 'import secrets; print(secrets.token_hex(24))' > "$file")
done
chmod 644 "$1/api_key"  # Prometheus shares the volume, as another user.

FRESHREC_API_KEY="$(cat "$1/api_key")" FRESHREC_ADMIN_KEY="$(cat "$1/admin_key")" exec freshrec serve
