-- Every script starts with this. ARGV[1] is the format that the caller speaks.
local meta = KEYS[1]    -- hash: format, rev, stamp, the lengths of live and archive, its clock, and turns
local live = KEYS[2]    -- hash: key, value
local log = KEYS[3]     -- stream: one entry for each commit, with its rev as ID
local archive = KEYS[4] -- hash: key, value
local order = KEYS[5]   -- sorted set: archived keys by time in microseconds
local sizes = KEYS[6]   -- hash: archived key, bytes
local call = redis.call

local head = call('HMGET', meta, 'format', 'rev', 'stamp', 'live', 'archived')
local format = head[1] or ARGV[1]
if (tonumber(format) or math.huge) > tonumber(ARGV[1]) then
  return redis.error_reply('PVEGATEFORMAT ' .. format)
end
local rev, stamp = tonumber(head[2]) or 0, head[3] or ''

local function whole(n) return string.format('%.0f', n) end

local function now()
  local t = call('TIME')
  return t[1] * 1000000 + t[2]
end

-- Redis evicts whole keys, so their sizes show it.
local function intact()
  local archived = tonumber(head[5]) or 0
  return call('HLEN', live) == (tonumber(head[4]) or 0) and call('HLEN', archive) == archived
    and call('ZCARD', order) == archived and (call('XLEN', log) > 0) == (rev > 0)
end

-- The log has names only: a deleted value must not live on in it.
local function advance(newRev, newStamp, keys, logLength)
  rev, stamp = newRev, newStamp
  call('XADD', log, 'MAXLEN', logLength, whole(rev) .. '-0', 'stamp', stamp, 'keys', cjson.encode(keys))
  call('HSET', meta, 'format', format, 'rev', whole(rev), 'stamp', stamp,
    'live', call('HLEN', live), 'archived', call('HLEN', archive))
end
