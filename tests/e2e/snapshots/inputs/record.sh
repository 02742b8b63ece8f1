#!/bin/sh
# Makes this folder's cassettes anew, with `retape` and `python` from PATH. Their times then change,
# so run `make snapshots` afterwards.
set -eu
cd "$(dirname "$0")"
trap 'rm -f new.tape' EXIT

# record NAME FAULTS ARGUMENT...: one run of the agent, under all of those faults.
record() {
  name=$1 faults=$2
  shift 2
  rm -f new.tape
  # The agent does not survive every fault, and its cassette is wanted all the same.
  retape record new.tape -q --upstream mock $(for f in $faults; do echo --fault "$f"; done) \
    -- python agent.py "$@" || [ -n "$faults" ]
  retape export new.tape -o "$name.tape.txt" --overwrite
}

for protocol in chat responses anthropic gemini; do
  record $protocol "" $protocol
done
record unstreamed "" --no-stream chat responses anthropic gemini
record faulty-chat "429,retry-after=0,on=1 disconnect@first-arg,on=2 unknown-tool,on=3
  no-usage,on=3 duplicate-call,on=4 odd-finish,on=4 no-done,on=5" chat
record faulty-responses "502,on=1 malformed-args,on=2 invalid-args,on=3 truncate@first-text,on=4" responses
record faulty-anthropic "500,on=1 malformed-json,on=2 index-zero,on=3 duplicate-call,id=new,on=3
  stream-error@first-text,on=4" anthropic
record faulty-gemini "stream-error,on=1 invalid-args,on=2 no-finish,on=2 length,on=3" gemini
