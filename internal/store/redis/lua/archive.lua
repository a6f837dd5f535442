-- The scripts that change the archive have this after the prelude.
--
-- Older replicas add and forget records without counting bytes. So the count follows the
-- archive and does not rely on its writers: `counted` trails `order`, and `sizes` still
-- knows what a record weighed once it is gone.
local total = '' -- the field of `sizes` with their sum; no record has this key
local bytes = tonumber(call('HGET', sizes, total)) or 0
-- Redis serves nobody else while a script runs, so one does a bounded step of the work.
local stepRecords, stepBytes = 1024, 16 * 2 ^ 20

local function placeAt(set, rank) return tonumber(call('ZRANGE', set, rank, rank, 'WITHSCORES')[2]) end

local function subtractForgotten()
  local oldest = placeAt(order, 0) or math.huge
  while (placeAt(counted, 0) or math.huge) < oldest do
    local key = call('ZPOPMIN', counted)[1]
    bytes = bytes - (call('HGET', sizes, key) or 0)
    call('HDEL', sizes, key)
  end
end

-- count takes in at least so many uncounted records, and reports whether it has now seen all.
local function count(atLeast)
  subtractForgotten()
  local behind = call('ZCOUNT', order, '(' .. whole(placeAt(counted, -1) or 0), '+inf')
  local records, read = call('ZCARD', order), 0
  for i = 1, behind do
    if i > atLeast + stepRecords or i > atLeast and read > stepBytes then return false end
    local rank = records - behind + i - 1
    local key, place = unpack(call('ZRANGE', order, rank, rank, 'WITHSCORES'))
    local size = #key + #(call('HGET', archive, key) or '')
    bytes, read = bytes + size - (call('HGET', sizes, key) or 0), read + size
    call('HSET', sizes, key, size, total, whole(bytes))
    call('ZADD', counted, place, key)
  end
  -- After an eviction the count starts again.
  if call('ZCARD', counted) ~= records or call('HLEN', sizes) ~= records + 1 then
    call('DEL', counted, sizes)
    bytes = 0
    return records == 0
  end
  return true
end

local function forgetOldest()
  call('HDEL', archive, call('ZPOPMIN', order)[1])
  subtractForgotten()
end

-- shrinkTo forgets records until the archive has at most so many bytes, and stores the sum.
local function shrinkTo(limit)
  while bytes > limit and call('ZCARD', order) > 0 do forgetOldest() end
  call('HSET', sizes, total, whole(bytes))
end
