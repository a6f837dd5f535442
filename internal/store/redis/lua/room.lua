-- Gives up old archived records in a full Redis.
local need, spared = tonumber(ARGV[2]), tonumber(ARGV[3])
-- Redis serves nobody else while a script runs, so one gives up a bounded amount.
local stepBytes = 16 * 2 ^ 20
if not intact() then return 0 end

-- A deletion is never refused for want of memory, nor is a later write of the same script.
call('HDEL', meta, 'archived')
call('HSET', meta, 'archived', call('HLEN', archive))
countIfNeeded()

-- A generous guess at the archive's memory, with Redis's bookkeeping and rounding.
local memory = 1.25 * (bytes + 600 * call('ZCARD', order))
local limit = bytes
if need < memory then
  limit = math.max(spared, bytes - math.min(stepBytes, need * bytes / memory))
end
shrinkTo(limit)
call('HSET', meta, 'archived', call('HLEN', archive))
return 0
