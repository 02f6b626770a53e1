-- Includes: slots
-- Reads some gates of a run at one instant. Changes nothing.
-- ARGV: run, gates. Reply: for each, {slots taken, leases out, {rank, length, ...}}, listing only
--       the queues that a claim can reach.
local run, leases, dues, reply = ARGV[1], slots_by_leases(), {}, {}
for _, lane in ipairs(call('ZRANGE', key_lanes(), 0, -1)) do
  local its_run, group = string.match(lane, '^(%S+) (.+)')
  if its_run == run then table.insert(dues, key_due(run, group)) end
end

for i = 2, #ARGV do
  local gate, is_due, queues = ARGV[i], false, {}
  for _, due in ipairs(dues) do is_due = is_due or call('ZSCORE', due, gate) end
  for _, rank in ipairs(is_due and call('ZRANGE', key_ranks(run, gate), 0, -1) or {}) do
    table.insert(queues, rank)
    table.insert(queues, call('LLEN', key_queue(run, gate, rank)))
  end
  table.insert(reply, { number(call('HGET', key_host(gate), 'slots')), number(leases[gate]), queues })
end
return reply
