-- A replica that is slower than the others would lose every race to commit. So one that keeps losing
-- queues for a turn, in which the others' commits are turned away. The turn ends with its commit or its
-- time, so a replica that dies is waited for once. Safety rests on compare-and-set alone.

-- These two come after all other arguments. The length is in milliseconds. 0 asks for no turn,
-- and -1 waits for none.
local turnLength = tonumber(table.remove(ARGV))
local replica = table.remove(ARGV)

-- mayCommit says whether this commit is to be applied. current says that it has the right base.
local function mayCommit(current)
  local stored = call('HGET', meta, 'turns') or '{}'
  if stored == '{}' and (current or turnLength <= 0) then return current end

  -- Each turn is {replica, length}. The first also has the time at which it began.
  local turns, time = cjson.decode(stored), math.floor(now() / 1000)
  local began = math.min(turns[1] and turns[1][3] or time, time)
  while turns[1] and time >= began + turns[1][2] do
    began = began + table.remove(turns, 1)[2]
  end
  if not turns[1] then began = time end
  local place
  for i, turn in ipairs(turns) do
    if turn[1] == replica then place = i end
  end

  local may = current and (not turns[1] or place == 1 or turnLength < 0)
  if may and place == 1 then
    table.remove(turns, 1)
    began = time
  elseif not may and not place and turnLength > 0 then
    table.insert(turns, {replica, turnLength})
  end
  if turns[1] then turns[1][3] = began end
  local changed = turns[1] and cjson.encode(turns) or '{}'
  -- A Redis that takes no writes still has to tell a conflict from a refusal.
  if changed ~= stored then redis.pcall('HSET', meta, 'turns', changed) end
  return may
end

