-- Includes: shard, rules
-- Invariant: across all jobs, a host has at most `concurrency` leases, and two requests start
-- at least `delay` apart, where both are the strictest among the jobs that have work there.
local DOWN_STREAK = 32 -- model/host.py has the same number

-- `run` is the asker, whose rule counts even if it queues under the host's domain.
local function load_host(name, run)
  local host = read_hash(key_host(name))
  local delay, concurrency = rule_of(run, name)
  local runs, match = {}, string.match
  for field in pairs(host) do
    local other = match(field, '^open:(.+)')
    if other then table.insert(runs, other) end
    if other and other ~= run and config_of(other).state == 'running' then
      local other_delay, other_concurrency = rule_of(other, name)
      delay, concurrency = math.max(delay, other_delay), math.min(concurrency, other_concurrency)
    end
  end
  host.name, host.runs = name, runs
  host.down = number(host.streak) >= DOWN_STREAK
  host.delay = math.max(delay, number(host.crawl_delay), math.floor(number(host.slow)))
  host.concurrency = host.down and 1 or concurrency
  return host
end

-- The slot key, and the host too where they differ. The host is always last.
local function load_hosts(slot_key, name, run)
  if slot_key == name then return { load_host(name, run) } end
  return { load_host(slot_key, run), load_host(name, run) }
end

local function next_send(host)
  -- After a rebuild, a request that Redis has forgotten may have left as late as `blind_at`.
  local last = math.max(number(host.last_sent), number(meta.blind_at))
  return math.max(last + host.delay, number(host.promised))
end

local function next_claim(host)
  return math.max(next_send(host), number(host.planned), number(host.hold_until),
    number(host.pause_until), number(host.rest_until))
end

local function note_start(host)
  call('HSET', key_host(host.name), 'last_sent', now, 'promised', now + host.delay)
end

local function forget_failures(name, origin)
  call('HDEL', key_host(name), 'streak', 'failing_since', 'rest_until')
  call('HDEL', key_robots(origin), 'failures', 'failing_since', 'retry_at')
end

local function take_slot(host)
  call('HSET', key_host(host.name), 'slots', number(host.slots) + 1, 'planned', now + host.delay)
end
