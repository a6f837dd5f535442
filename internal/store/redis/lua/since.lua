local myRev, myStamp, spareStamp = tonumber(ARGV[2]), ARGV[3], ARGV[4]
local time = now()

-- After an eviction, history starts again from what is left, so that every replica sees the loss.
if not intact() then
  call('HSET', meta, 'format', format)
  call('DEL', log)
  if call('HLEN', archive) ~= call('ZCARD', order) then
    call('DEL', order)
    for i, key in ipairs(call('HKEYS', archive)) do call('ZADD', order, whole(time - i), key) end
  end
  advance(1, spareStamp, {}, 1)
end

if turnLength > 0 then mayCommit(false) end -- That queues for the turn.

local id = whole(myRev) .. '-0'
local commits = call('XRANGE', log, id, '+')
local mine = commits[1] and commits[1][1] == id and table.remove(commits, 1)
local kind = 'changes'
if myRev > rev or mine and mine[2][2] ~= myStamp then
  kind = 'lost'
elseif not mine then
  kind = 'full'
end

local records, deleted, seen = {}, {}, {}
for _, commit in ipairs(commits) do
  for _, key in ipairs(kind == 'changes' and cjson.decode(commit[2][4]) or {}) do
    if not seen[key] then
      seen[key] = true
      local value = call('HGET', live, key)
      if value then
        records[#records + 1] = key
        records[#records + 1] = value
      else
        deleted[#deleted + 1] = key
      end
    end
  end
end
if kind ~= 'changes' then records = call('HGETALL', live) end

return {{kind, whole(rev), stamp, whole(time)}, records, deleted}
