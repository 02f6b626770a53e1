-- Includes: shard
-- Resumes a sealed shard on this server. ARGV: seal. Reply: ok, or stale for any other seal.
if meta.seal ~= ARGV[1] then return 'stale' end
call('HDEL', key_meta(), 'seal')
call('HSET', key_meta(), 'server', server_id(), 'hungry', 1)
meta.hungry = 1
announce_work()
return 'ok'
