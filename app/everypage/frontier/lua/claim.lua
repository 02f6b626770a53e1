-- Includes: leases
-- waiting -> running, for as many URLs as may start now.
-- Picks the job that has had least service for its weight, then its longest-due host.
-- ARGV: token prefix, wanted, lease_ms, worker, groups (comma-separated; empty for all),
--       max_outbox_bytes, and optionally the only run and gate to consider.
-- Reply: {state, epoch, ms until something falls due, claims}; state is ok, stale, quiet or
--        outbox_full. A second call claims others; those of a lost reply expire like any lease.
local prefix, wanted, lease_ms, worker, groups = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local only_run, only_gate = ARGV[7], ARGV[8]
local LOOK_AGAIN_MS, EXTRA_STEPS, VERDICT_KEPT_MS, GIVE_UP_SLOTS = 1000, 200, 60000, 32
local TURN_LEAD_MS = 100

local claims, wake_at = {}, now + LOOK_AGAIN_MS

local function reply(state)
  if #claims < wanted and not only_run and meta.epoch then call('HSET', key_meta(), 'hungry', 1) end
  return { state, number(meta.epoch), math.max(0, math.ceil(wake_at - now)), claims }
end

if not is_live() then return reply('stale') end
if number(meta.quiet_until) > now then
  wake_at = math.min(wake_at, number(meta.quiet_until))
  return reply('quiet')
end
local outbox_limit = math.min(tonumber(ARGV[6]), tonumber(meta.outbox_limit) or math.huge)
if number(meta.appended_bytes) - number(meta.written_bytes) > outbox_limit then
  call('HSET', key_meta(), 'outbox_full', 1)
  return reply('outbox_full')
end

local function end_back_offs()
  for _, member in ipairs(call('ZRANGE', key_later(), 0, now, 'BYSCORE', 'LIMIT', 0, 200)) do
    local _, last, run = string.find(member, '^(%S+) ')
    call('ZREM', key_later(), member)
    if config_of(run).state then enqueue(run, string.sub(member, last + 1), 'RPUSH') end
  end
  local first = call('ZRANGE', key_later(), 0, 0, 'WITHSCORES')[2]
  if first then wake_at = math.min(wake_at, tonumber(first)) end
end

local function open_lanes()
  local lanes, flat = {}, call('ZRANGE', key_lanes(), 0, -1, 'WITHSCORES')
  for i = 1, #flat, 2 do
    local run, group = string.match(flat[i], '^(%S+) (.+)')
    local config = config_of(run)
    if not config.state then
      call('ZREM', key_lanes(), flat[i])
    elseif config.state == 'running' and config.ready == '1' and (only_run or run) == run
      and (groups == '' or string.find(',' .. groups .. ',', ',' .. group .. ',', 1, true)) then
      if number(config.rest_until) > now then
        wake_at = math.min(wake_at, number(config.rest_until))
      else
        -- A job that was idle starts level with the others rather than with a credit.
        local service = math.max(tonumber(flat[i + 1]), number(meta.service))
        table.insert(lanes, {
          name = flat[i], run = run, group = group, due = key_due(run, group), service = service,
        })
      end
    end
  end
  return lanes
end

-- The failure that a host's URLs now end with, if the job has waited long enough.
local function lost_patience(config, host, robots)
  local patience, held = number(config.patience_ms), number(host.hold_until) > now
  if host.failing_since and now - host.failing_since >= patience
    and (held or host.down and now - host.failed_at < VERDICT_KEPT_MS) then
    return host.failure
  end
  if robots.failing_since and (held or now - robots.failed_at < VERDICT_KEPT_MS) then
    if now - robots.failing_since >= patience
      or not robots.answered and number(robots.failures) > number(config.retries) then
      return robots.failure
    end
  end
end

local function read_robots(origin)
  local robots, fields = {}, { 'stamp', 'fresh_until', 'token', 'retry_at', 'failures',
    'failing_since', 'failed_at', 'failure', 'answered' }
  for i, value in ipairs(call('HMGET', key_robots(origin), unpack(fields))) do
    robots[fields[i]] = value or nil
  end
  robots.needed = number(robots.fresh_until) <= now
  return robots
end

local function earliest_start(hosts, robots)
  local at = 0
  for i, host in ipairs(hosts) do
    at = math.max(at, next_claim(host))
    -- A freed slot reschedules its own gate at once, but not a domain that waits on it.
    if number(host.slots) >= host.concurrency then
      at = math.max(at, now + (i == 1 and LOOK_AGAIN_MS or 100))
    end
    at = math.max(at, number(host.reserved_until))
  end
  if robots.needed then
    at = math.max(at, number(robots.retry_at))
    if robots.token and call('HEXISTS', key_leases(), robots.token) == 1 then
      at = math.max(at, now + 250)
    end
  end
  return at
end

local function grant(run, entry, hosts, robots, origin, give_up)
  local token, fingerprint, host = prefix .. #claims, fingerprint_of(entry), hosts[#hosts]
  local depth = tonumber(call('HGET', key_shallower(run), fingerprint))
  if depth then
    call('HDEL', key_shallower(run), fingerprint)
    depth = struct.pack('>I2', math.min(depth, depth_of(entry)))
    entry = string.sub(entry, 1, 18) .. depth .. string.sub(entry, 21)
  end
  local kind = (hosts[1].delay > 0 or host.delay > 0) and 'paced' or 'free'
  for _, each in ipairs(hosts) do
    if give_up then call('HINCRBY', key_host(each.name), 'slots', 1) else take_slot(each) end
    if kind == 'free' and not give_up then note_start(each) end
  end
  if robots.needed and not give_up then
    call('HSET', key_robots(origin), 'token', token)
    call('PEXPIRE', key_robots(origin), HOST_KEPT_MS)
  end
  call('HSET', key_status(run), fingerprint, 'running')
  call('HINCRBY', key_run(run), 'waiting', -1)
  call('HINCRBY', key_run(run), 'running', 1)
  grant_lease(token, run, worker, kind, entry, lease_ms)
  table.insert(claims, {
    token, run, number(config_of(run).revision), entry, kind,
    robots.needed and 0 or number(robots.stamp), number(robots.failures), give_up or '',
    number(call('HGET', key_stalls(run), fingerprint)), host['cookies:' .. run] or '',
    number(host.streak), number(host.slow), now - number(host.slowed_at), number(host.latency),
    number(host.usual_latency), host.concurrency, host.delay, host.latency and 1 or 0,
    (host.slow_reason == '429' or host.slow_reason == 'repeated 503') and 1 or 0,
  })
end

-- Claims the gate's first URL, or says when to look again. Returns whether it claimed.
local function try_gate(lane, gate)
  local run, ranks = lane.run, key_ranks(lane.run, gate)
  local rank = call('ZRANGE', ranks, 0, 0)[1]
  if not rank then
    call('ZREM', lane.due, gate)
    return false
  end
  if select(3, rule_of(run, gate)) ~= lane.group then -- the job has moved it to another group
    call('ZREM', lane.due, gate)
    schedule(run, gate, now)
    return false
  end
  local queue = key_queue(run, gate, rank)
  local entry = call('LINDEX', queue, 0)
  if not entry then
    call('ZREM', ranks, rank)
    return false
  end
  local _, name, origin = place_of(entry)
  local hosts, robots = load_hosts(gate, name, run), read_robots(origin)
  local host = hosts[#hosts]
  local give_up = lost_patience(config_of(run), host, robots)
  local at = earliest_start(hosts, robots)
  if give_up then at = number(host.slots) >= GIVE_UP_SLOTS and now + LOOK_AGAIN_MS or 0 end
  if at > now then
    -- A failing host is looked at sooner, as patience may run out before its hold does.
    local failing = host.failing_since or robots.failing_since
    call('ZADD', lane.due, failing and math.min(at, now + LOOK_AGAIN_MS) or at, gate)
    return false
  end
  if host.down and not give_up then
    -- Probe anywhere in the queue: a run of broken pages must not pass for a dead host.
    local probe = call('LINDEX', queue, time[2] % call('LLEN', queue))
    if select(3, place_of(probe)) == origin then entry = probe end
  end
  call('LREM', queue, 1, entry)
  if call('EXISTS', queue) == 0 then call('ZREM', ranks, rank) end
  grant(run, entry, hosts, robots, origin, give_up)
  local full = not give_up and number(hosts[1].slots) + 1 >= hosts[1].concurrency
  local wait = give_up and 0 or math.max(hosts[1].delay, full and LOOK_AGAIN_MS or 0)
  call('ZADD', lane.due, now + wait, gate)
  return true
end

-- Spaces the claims of a job with a total rate, so that few are put back for want of a token.
local function has_turn(run)
  local config = config_of(run)
  local at = number(config.turn_ms) > 0 and number(config.next_turn) - TURN_LEAD_MS or 0
  if at > now then wake_at = math.min(wake_at, at) end
  return at <= now
end

local function take_turn(run)
  local config = config_of(run)
  if number(config.turn_ms) == 0 then return end
  config.next_turn = math.max(number(config.next_turn), now) + config.turn_ms
  call('HSET', key_run(run), 'next_turn', config.next_turn)
end

local function next_gate(lane)
  if not has_turn(lane.run) then return end
  if only_gate then return call('ZSCORE', lane.due, only_gate) and only_gate end
  local head = call('ZRANGE', lane.due, 0, 0, 'WITHSCORES')
  if not head[1] then
    call('ZREM', key_lanes(), lane.name)
  elseif tonumber(head[2]) > now then
    wake_at = math.min(wake_at, tonumber(head[2]))
  else
    return head[1]
  end
end

end_back_offs()
local lanes, steps = open_lanes(), only_gate and 1 or wanted + EXTRA_STEPS
while #claims < wanted and #lanes > 0 and steps > 0 do
  local least = 1
  for i, lane in ipairs(lanes) do
    if lane.service < lanes[least].service then least = i end
  end
  local lane = lanes[least]
  local gate = next_gate(lane)
  if not gate then
    table.remove(lanes, least)
  else
    steps = steps - 1
    if try_gate(lane, gate) then
      take_turn(lane.run)
      meta.service = lane.service
      lane.service = lane.service + 1000 / number(config_of(lane.run).weight)
      call('ZADD', key_lanes(), lane.service, lane.name)
    end
  end
end
if #claims > 0 then call('HSET', key_meta(), 'service', meta.service) end
if #lanes > 0 then wake_at = now end
return reply('ok')
