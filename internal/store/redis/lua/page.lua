local before, length, bytesLeft = ARGV[2], ARGV[3], tonumber(ARGV[4])
local found = call('ZREVRANGEBYSCORE', order, '(' .. before, '-inf', 'WITHSCORES', 'LIMIT', 0, length)
local records, last = {}, 0
for i = 1, #found, 2 do
  local value = call('HGET', archive, found[i])
  if value then
    records[#records + 1] = found[i]
    records[#records + 1] = value
    last, bytesLeft = tonumber(found[i + 1]), bytesLeft - #value
  end
  if bytesLeft <= 0 then break end
end
return {{whole(last)}, records}
