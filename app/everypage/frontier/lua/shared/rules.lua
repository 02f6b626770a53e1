-- Includes: clock
-- A run's configuration, and the rule that it sets for one slot key.
local configs, parsed_rules = {}, {}

-- Empty for a run that this shard does not have.
local function config_of(run)
  configs[run] = configs[run] or read_hash(key_run(run))
  return configs[run]
end

-- The job's rule for the exact host, else the nearest `*.domain`, else its default. Each comes
-- with what it inherits, from model/host_rules.py. A slot key that a domain's hosts share is spelled
-- like the domain's wildcard, but also inherits from the bare domain, so it has its own field.
local function rule_of(run, slot_key)
  local config = config_of(run)
  local rule
  if config.overrides == '1' then
    local name = string.gsub(string.gsub(slot_key, '^%*%.', ''), ':%d+$', '')
    rule = config['rule:shared:' .. slot_key] or config['rule:' .. slot_key] or config['rule:' .. name]
    while not rule and name do
      rule = config['rule:*.' .. name]
      name = string.match(name, '^[^.]*%.(.+)$')
    end
  end
  rule = rule or config.rule or '0 1 -'
  if not parsed_rules[rule] then
    local delay, concurrency, group = string.match(rule, '(%d+) (%d+) (.+)')
    parsed_rules[rule] = { tonumber(delay), tonumber(concurrency), group }
  end
  local parsed = parsed_rules[rule]
  return parsed[1], parsed[2], parsed[3]
end
