-- Includes: clock
-- The record of how a host was treated. It counts requests that were written, never claims.
-- Workers report each as a span, {start, end}, when its lease ends, so spans come out of order
-- and each is compared with the latest few.
local SPAN_BYTES, SPANS_PER_SLOT, MOST_SPANS = 16, 4, 256
local SPANS_FOR_RATE = 8

local function peak_of(starts, ends)
  table.sort(starts)
  table.sort(ends)
  local peak, ended = 0, 0
  for started, at in ipairs(starts) do
    while ends[ended + 1] and ends[ended + 1] <= at do ended = ended + 1 end
    peak = math.max(peak, started - ended)
  end
  return peak
end

-- With no lease out, every span to come starts after all of these. So only the one that started
-- last can still matter, for the gap.
local function still_needed(kept)
  local from, latest = #kept - SPANS_FOR_RATE * SPAN_BYTES + 1, 0
  if from <= 1 then return kept end
  local latest_at = from
  for at = 1, #kept, SPAN_BYTES do
    local start = struct.unpack('>d', kept, at)
    if start >= latest then latest, latest_at = start, at end
  end
  return string.sub(kept, math.min(from, latest_at))
end

local function record_requests(host, spans)
  local kept, gap = host.spans or '', tonumber(host.smallest_gap)
  local most = math.max(1, number(host.most_at_once))
  for _, span in ipairs(spans) do
    local from, to = span[1], span[2]
    if gap ~= 0 or most < host.concurrency then
      local starts, ends = { from }, { to }
      for at = 1, #kept, SPAN_BYTES do
        local other_from, other_to = struct.unpack('>dd', kept, at)
        if gap ~= 0 then gap = math.min(gap or math.huge, math.floor(math.abs(from - other_from))) end
        if other_from < to and other_to > from then
          starts[#starts + 1], ends[#ends + 1] = other_from, other_to
        end
      end
      if #starts > most then most = math.max(most, peak_of(starts, ends)) end
    end
    local room = math.min(SPANS_PER_SLOT * host.concurrency, MOST_SPANS)
    kept = string.sub(kept .. struct.pack('>dd', from, to), -room * SPAN_BYTES)
  end
  if number(host.slots) == 0 then kept = still_needed(kept) end
  local key = key_host(host.name)
  call('HSET', key, 'requests', number(host.requests) + #spans, 'spans', kept,
    'most_at_once', most, 'gap', host.delay)
  if gap ~= tonumber(host.smallest_gap) then call('HSET', key, 'smallest_gap', gap) end
  call('ZADD', key_hosts(), now, host.name)
end
