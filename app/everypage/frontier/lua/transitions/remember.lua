-- Includes: shard, bloom
-- Records URLs whose final row is in SQL: in `seen` and `status`, or only in the Bloom filter.
-- ARGV: writer's fencing token, run, `keep` or `forget`, then fingerprints, each followed by its status.
-- Reply: ok or not_writer. Idempotent.
local run = ARGV[2]
if not (is_live() and is_writer(ARGV[1]) and config_of(run).state) then return 'not_writer' end

local given, ended, statuses = {}, {}, {}
for i = 4, #ARGV do given[i - 3] = string.sub(ARGV[i], 1, 16) end
if #given == 0 then return 'ok' end
for i, current in ipairs(call('HMGET', key_status(run), unpack(given))) do
  if current ~= 'waiting' and current ~= 'running' then
    ended[#ended + 1] = given[i]
    statuses[2 * #ended - 1], statuses[2 * #ended] = given[i], string.sub(ARGV[i + 3], 17)
  end
end
if #ended == 0 then return 'ok' end

if ARGV[3] == 'keep' then
  call('SADD', key_seen(run), unpack(ended))
  call('HSET', key_status(run), unpack(statuses))
else
  for _, fingerprint in ipairs(ended) do bloom_add(run, fingerprint) end
  call('SREM', key_seen(run), unpack(ended))
  call('HDEL', key_status(run), unpack(ended))
end
return 'ok'
