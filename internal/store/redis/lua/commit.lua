local baseRev, baseStamp, newStamp, logLength = tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local maxAge, maxRecords, trimLimit = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local maxBytes, maxAgeStep, keepFormat = tonumber(ARGV[9]), tonumber(ARGV[10]), ARGV[11] == '1'
-- Then come the live records as (action, key, value) and the archived ones as (key, value).
local firstLive = 13
local firstArchived = firstLive + 3 * ARGV[12]

local current = rev == baseRev and stamp == baseStamp and intact()
if not current then
  local id = whole(baseRev + 1) .. '-0'
  local successor = call('XRANGE', log, id, id)[1]
  if successor and successor[2][2] == newStamp then
    -- A repeat. WAIT counts only this connection's writes, so make one.
    -- The deletion gets it past a full Redis.
    if head[1] then
      call('HDEL', meta, 'format')
      call('HSET', meta, 'format', format)
    end
    return 'applied'
  end
  if not successor and rev > baseRev then return 'unknown' end
end
if not mayCommit(current) then return 'conflict' end

if not keepFormat then format = ARGV[1] end
-- Redis refuses a script for want of memory only at its first write, and never a deletion.
call('HSET', meta, 'format', format)

local keys = {}
for i = firstLive, firstArchived - 1, 3 do
  keys[#keys + 1] = ARGV[i + 1]
  if ARGV[i] == 'set' then call('HSET', live, ARGV[i + 1], ARGV[i + 2]) else call('HDEL', live, ARGV[i + 1]) end
end

countIfNeeded()
local time = now()
local place = math.max(time, placeAt(order, -1) or 0)
for i = firstArchived, #ARGV, 2 do
  place = place + 1
  call('HSET', archive, ARGV[i], ARGV[i + 1])
  call('ZADD', order, whole(place), ARGV[i])
  setSize(ARGV[i], #ARGV[i] + #ARGV[i + 1])
end

-- The archive's clock is explained at store.MaxAgeStep.
local last = call('HMGET', meta, 'clock', 'committed')
local clock, elapsed = tonumber(last[1]) or time, time - (last[2] or time)
clock = clock + math.max(0, math.min(time - clock, 2 * elapsed, maxAgeStep))
call('HSET', meta, 'clock', whole(clock), 'committed', whole(time))

local excess = math.max(
  maxRecords > 0 and call('ZCARD', order) - maxRecords or 0,
  maxAge > 0 and call('ZCOUNT', order, '-inf', whole(math.min(clock, time) - maxAge)) or 0)
for _ = 1, math.min(excess, trimLimit) do forgetOldest() end
shrinkTo(maxBytes > 0 and maxBytes or math.huge)

advance(rev + 1, newStamp, keys, logLength)
return 'applied'
