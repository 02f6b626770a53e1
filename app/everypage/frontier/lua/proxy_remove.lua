#!lua flags=allow-oom
-- Any state -> absent. Requests under way finish, and their outcomes are dropped.
-- Request: ids
-- Reply:   how many were members. A second call removes none.
-- include proxy_shared

local removed = 0
for _, id in ipairs(request.ids) do removed = removed + drop(id) end
return cjson.encode(removed)
