-- The scripts that change the archive have this after the prelude.
local total = '' -- the field of `sizes` with their sum; no record has this key
local bytes = tonumber(call('HGET', sizes, total)) or 0

local function placeAt(set, rank) return tonumber(call('ZRANGE', set, rank, rank, 'WITHSCORES')[2]) end

local function setSize(key, size)
  bytes = bytes + size - (call('HGET', sizes, key) or 0)
  call('HSET', sizes, key, size)
end

-- countIfNeeded measures the archive afresh if the sizes do not match it, as after an eviction.
local function countIfNeeded()
  if call('HLEN', sizes) == call('HLEN', archive) + 1 then return end
  call('DEL', sizes)
  bytes = 0
  for _, key in ipairs(call('HKEYS', archive)) do setSize(key, #key + #call('HGET', archive, key)) end
end

local function forgetOldest()
  local key = call('ZPOPMIN', order)[1]
  bytes = bytes - (call('HGET', sizes, key) or 0)
  call('HDEL', archive, key)
  call('HDEL', sizes, key)
end

-- shrinkTo forgets records until the archive has at most so many bytes, and stores the sum.
local function shrinkTo(limit)
  while bytes > limit and call('ZCARD', order) > 0 do forgetOldest() end
  call('HSET', sizes, total, whole(bytes))
end
