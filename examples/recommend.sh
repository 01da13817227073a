#!/bin/sh
# Sends a view, and asks for a product page's list, with curl alone. Prints the list as JSON.
#   FRESHREC_API=http://HOST:PORT FRESHREC_API_KEY=KEY examples/recommend.sh
set -eu

api() {
    path=$1
    shift
    # The key comes on standard input, since any user of the machine can read a command's arguments.
    printf 'Authorization: Bearer %s' "$FRESHREC_API_KEY" |
        curl --silent --show-error --fail-with-body --header @- "$FRESHREC_API$path" "$@"
}

api /v1/events --header 'Content-Type: application/json' \
    --data '{"visitor": "a1", "item": "teapot", "type": "view"}' >&2

api /v1/recommend --get --data-urlencode visitor=a1 --data-urlencode items=teapot \
    --data-urlencode 'where=price<20' --data k=3 --data details=true
