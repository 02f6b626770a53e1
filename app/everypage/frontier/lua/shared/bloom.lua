-- Includes: rules
-- A Bloom filter that grows by layers, each as large as all before it. "Maybe" is settled by SQL,
-- so a false positive costs a look-up and never a page.
local BLOOM_BITS_PER_URL, BLOOM_PROBES, BLOOM_MAX_LAYER_URLS = 12, 6, 2 ^ 26

local function bloom_capacity(config, layer)
  return math.min(number(config.bloom_capacity) * 2 ^ math.max(0, layer - 2), BLOOM_MAX_LAYER_URLS)
end

local function bloom_probe(run, layer, fingerprint, operation)
  local bits = bloom_capacity(config_of(run), layer) * BLOOM_BITS_PER_URL
  local start, step = struct.unpack('>I4I4', fingerprint)
  local arguments = {}
  for probe = 1, BLOOM_PROBES do
    table.insert(arguments, operation)
    table.insert(arguments, 'u1')
    table.insert(arguments, (start + probe * step) % bits)
    if operation == 'SET' then table.insert(arguments, 1) end
  end
  return call('BITFIELD', key_bloom(run, layer), unpack(arguments))
end

local function bloom_may_hold(run, fingerprint)
  for layer = number(config_of(run).bloom_layers), 1, -1 do
    local bits = table.concat(bloom_probe(run, layer, fingerprint, 'GET'))
    if not string.find(bits, '0') then return true end
  end
  return false
end

local function bloom_add(run, fingerprint)
  local config = config_of(run)
  if number(config.bloom_room) <= 0 then
    config.bloom_layers = number(config.bloom_layers) + 1
    config.bloom_room = bloom_capacity(config, config.bloom_layers)
    -- Allocated whole: a string that grows bit by bit reserves spare room.
    call('SETBIT', key_bloom(run, config.bloom_layers),
      config.bloom_room * BLOOM_BITS_PER_URL - 1, 0)
  end
  config.bloom_room = config.bloom_room - 1
  bloom_probe(run, config.bloom_layers, fingerprint, 'SET')
  call('HSET', key_run(run), 'bloom_layers', config.bloom_layers, 'bloom_room', config.bloom_room)
end
