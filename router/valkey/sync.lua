#!lua flags=allow-oom
-- Appends to the journals and reads on in them. An invalidation must get through a full store, hence
-- the flag. Declaring flags also keeps a replica, which may lag, from running this.
local head, marks, notes = KEYS[1], KEYS[2], KEYS[3]
local format, durable, page, capacity = ARGV[1], ARGV[2] == '1', ARGV[3], tonumber(ARGV[4])
local known_generation, known_epoch, marks_read, notes_read = ARGV[5], tonumber(ARGV[6]), ARGV[7], ARGV[8]
local fresh_generation, fresh_salt, new_marks = ARGV[9], ARGV[10], tonumber(ARGV[11])
local additions_at = 12

local h = redis.call('HMGET', head, 'format', 'generation', 'server', 'born', 'epoch', 'floor', 'salt')
if h[1] and h[1] ~= format then
  return redis.error_reply('ERR its data has format ' .. h[1] .. ', and this version of Sooner reads format ' .. format)
end
local generation, born, epoch, floor = h[2], tonumber(h[4]) or 0, tonumber(h[5]) or 0, tonumber(h[6]) or 0
local salt, server = h[7] or fresh_salt, h[3] or ''
if not durable then
  local info = redis.pcall('INFO', 'server')
  server = type(info) == 'string' and string.match(info, 'run_id:(%x+)')
  if not server then
    return redis.error_reply('ERR INFO gives no run_id, by which to notice a restart: allow INFO, or see durable in the manual')
  end
end

-- Epochs follow the clock, in microseconds, so that they keep rising when the store has lost count.
local function tick()
  local now = redis.call('TIME')
  epoch = math.max(epoch + 1, now[1] * 1e6 + now[2])
  return epoch
end

-- Keys are evicted whole, and each journal keeps a blank member so that it exists even when empty.
local lost = redis.call('EXISTS', head, marks, notes) < 3
  or server ~= h[3] -- a snapshot or a replica may lack the last writes
  or known_epoch > epoch
  or known_generation ~= generation and known_epoch >= born -- the floor would not void the node's entries
if lost then
  redis.call('UNLINK', marks)
  redis.call('ZADD', marks, 0, '')
  redis.call('ZADD', notes, 0, '')
  epoch = math.max(epoch, known_epoch, tonumber(redis.call('ZRANGE', notes, -1, -1, 'WITHSCORES')[2]))
  generation, born = fresh_generation, tick()
  floor = born
end

-- A node with no feedback may be the first to reach an empty store. Its salt must not void the others'.
if #ARGV >= additions_at + new_marks and redis.call('ZCARD', notes) == 1 then
  salt = fresh_salt
end
for i = additions_at, #ARGV do
  local journal = i < additions_at + new_marks and marks or notes
  redis.call('ZADD', journal, tick(), ARGV[i])
  if redis.call('ZCARD', journal) > capacity + 1 then
    local oldest = redis.call('ZRANGE', journal, 1, 1, 'WITHSCORES')
    redis.call('ZREM', journal, oldest[1])
    if journal == marks then
      floor = tonumber(oldest[2])
    end
  end
end
if lost or #ARGV >= additions_at then
  redis.call('HSET', head, 'format', format, 'generation', generation, 'server', server,
    'born', born, 'epoch', epoch, 'floor', floor, 'salt', salt)
end

local function read(journal, after)
  after = known_generation == generation and after or '0'
  return redis.call('ZRANGE', journal, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, page, 'WITHSCORES')
end
return { generation, epoch, floor, salt, read(marks, marks_read), read(notes, notes_read) }
