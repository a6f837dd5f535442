local before, length = ARGV[2], ARGV[3]
local found = call('ZREVRANGEBYSCORE', order, '(' .. before, '-inf', 'WITHSCORES', 'LIMIT', 0, length)
local records = {}
for i = 1, #found, 2 do
  local value = call('HGET', archive, found[i])
  if value then
    records[#records + 1] = found[i]
    records[#records + 1] = value
  end
end
return {{whole(tonumber(found[#found]) or 0)}, records}
