-- Gives up old archived records in a full Redis. It returns 1 if it must count on first.
local need, spared = tonumber(ARGV[2]), tonumber(ARGV[3])
if not intact() then return 0 end

-- A deletion is never refused for want of memory, nor is a later write of the same script.
call('HDEL', meta, 'archived')
call('HSET', meta, 'archived', call('HLEN', archive))
local complete = count(0)

-- A generous guess at the archive's memory, with Redis's bookkeeping and rounding.
local memory = 1.25 * (bytes + 600 * call('ZCARD', counted))
local limit = bytes
if complete and need < memory then
  limit = math.max(spared, bytes - math.min(stepBytes, need * bytes / memory))
end
shrinkTo(limit)
call('HSET', meta, 'archived', call('HLEN', archive))
return complete and 0 or 1
