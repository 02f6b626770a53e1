-- Includes: clock
-- Reads what a run holds. Changes nothing. ARGV: run, then gates.
-- Reply: how many gates have open URLs, then the open URLs of each named gate.
local counts = { call('SCARD', key_gates(ARGV[1])) }
for i = 2, #ARGV do counts[i] = number(call('HGET', key_host(ARGV[i]), 'open:' .. ARGV[1])) end
return counts
