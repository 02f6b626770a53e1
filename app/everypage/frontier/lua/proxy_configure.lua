#!lua flags=allow-oom
-- Changes the named settings and no others. Cool-downs under way keep their end.
-- Request: pool, changes {setting: its value as JSON text}
-- Reply:   true. A second call changes nothing.
-- include proxy_shared

for name, value in pairs(request.changes) do redis.call('HSET', SETTINGS, name, value) end
redis.call('SADD', POOLS, request.pool)
return cjson.encode(true)
