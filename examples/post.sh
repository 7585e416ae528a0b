#!/bin/sh
# Posts a message through a gateway: post.sh TOPIC TEXT, with TERMLINK_URL and TERMLINK_TOKEN set.
exec curl --silent --show-error --fail-with-body \
  --header "Authorization: Bearer $TERMLINK_TOKEN" \
  --data-raw "$2" "$TERMLINK_URL/v1/topics/$1/messages"
