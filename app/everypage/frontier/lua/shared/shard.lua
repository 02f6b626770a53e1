-- Includes: clock
local meta = read_hash(key_meta())
local HOST_KEPT_MS = 7 * 86400000 -- an idle host's record, and its robots.txt

local function server_id() return string.match(call('INFO', 'server'), 'run_id:(%x+)') end

-- A restarted or promoted server looks healthy but may have lost writes, so nothing moves
-- until the writer has reconciled this very server with SQL.
local function is_live() return meta.epoch ~= nil and meta.server == server_id() end

local function is_writer(token) return call('GET', key_writer()) == token end

-- Only feeders that came away short are waiting to hear.
local function announce_work()
  if meta.hungry then
    meta.hungry = nil
    call('HDEL', key_meta(), 'hungry')
    call('PUBLISH', WORK_CHANNEL, string.match(PREFIX, '{(%d+)}'))
  end
end

local function append_event(kind, run, data, queued, spilled)
  local sequence = call('HINCRBY', key_meta(), 'sequence', 1)
  local offset = call('HINCRBY', key_meta(), 'appended_bytes', 64 + #data + #queued + #spilled)
  call('XADD', key_outbox(), meta.epoch .. '-' .. sequence, 'kind', kind, 'run', run, 'at', now,
    'offset', offset, 'data', data, 'queued', queued, 'spilled', spilled)
end
