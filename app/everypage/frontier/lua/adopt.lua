-- Records which database this Redis belongs to, unless it already says. KEYS[1]: the owner.
-- ARGV: database id, format version. Reply: the recorded two. Safe to repeat.
redis.call('HSETNX', KEYS[1], 'database', ARGV[1])
redis.call('HSETNX', KEYS[1], 'version', ARGV[2])
return redis.call('HMGET', KEYS[1], 'database', 'version')
