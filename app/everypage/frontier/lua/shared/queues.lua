-- Includes: shard, rules, entries
-- Invariant: a waiting URL is in exactly one of a gate's queue and `later`, and a gate with a
-- queued URL is in `due`. A score in `due` only says when to look; the host's state decides.
local function schedule(run, gate, at)
  local _, _, group = rule_of(run, gate)
  if call('ZADD', key_due(run, group), 'LT', 'CH', at, gate) == 1 then
    call('ZADD', key_lanes(), 'NX', 0, run .. ' ' .. group)
    announce_work()
  end
end

local function enqueue(run, entry, push)
  local gate, rank = place_of(entry), rank_of(entry)
  if call(push, key_queue(run, gate, rank), entry) == 1 then
    call('ZADD', key_ranks(run, gate), rank, rank)
    schedule(run, gate, now)
  end
end

local function mark_waiting_again(run, entry)
  call('HSET', key_status(run), fingerprint_of(entry), 'waiting')
  call('HINCRBY', key_run(run), 'running', -1)
  call('HINCRBY', key_run(run), 'waiting', 1)
end
