#!/bin/sh
# Prints a user's list as JSON, or the popular list if they have none, with redis-cli alone.
#   examples/read-list.sh redis://HOST:PORT/0 USER [PREFIX]
set -eu
url=$1 user=$2 prefix=${3:-freshrec}

list=$(redis-cli -c -e -u "$url" --raw GET "$prefix:top:$user")
[ -n "$list" ] || list=$(redis-cli -c -e -u "$url" --raw GET "$prefix:popular")
[ -n "$list" ] || list='{"items":[],"scores":[]}'  # Nothing is published yet.
printf '%s\n' "$list"
