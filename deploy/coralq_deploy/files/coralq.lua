-- CoralQ's module for Slurm's job_submit.lua (Lua 5.1 to 5.4, with LuaSocket).
--
-- It runs under the controller's locks, so it waits for the daemon no longer than `deadline_s`, and after a
-- failure it does not ask again for `retry_after_s`. On any failure the job is left as it was.
--
-- It writes admin_comment and site_factor. It never gives a job a time limit of any kind: Lua cannot see a
-- job's --deadline, with which a soft limit would cut the real one, so the daemon sets soft limits itself.

local coralq = {
    socket_path = "@HOOK_SOCKET@",
    deadline_s = 0.05,
    retry_after_s = 10,
}

local NO_VALUE = 4294967294 -- One more means UNLIMITED.
local LARGEST_FACTOR = 2147483645
local LONGEST_REPLY = 512
local LONGEST_TEXT = 200
local failed_at = -math.huge

local function number(value)
    if type(value) == "number" and value < NO_VALUE then
        return value
    end
end

local function spell(value)
    if type(value) == "number" then
        return string.format("%.0f", value)
    end
    return (value:sub(1, LONGEST_TEXT):gsub("[^%w_.,-]", function(character)
        return string.format("%%%02X", character:byte())
    end))
end

local function request_for(job_desc)
    local fields = {
        user = job_desc.user_name,
        user_id = job_desc.user_id,
        processors = math.max(number(job_desc.min_cpus) or 1, number(job_desc.min_nodes) or 1),
        limit_min = number(job_desc.time_limit),
        queue = job_desc.partition,
        name = job_desc.name,
        account = job_desc.account or job_desc.default_account,
        site_factor = number(job_desc.site_factor),
    }
    local parts = { "coralq1", "scheduler=slurm" }
    for key, value in pairs(fields) do
        parts[#parts + 1] = key .. "=" .. spell(value)
    end
    return table.concat(parts, "\t") .. "\n"
end

local function exchange(connection, job_desc)
    local clock = require("socket").gettime
    local deadline = clock() + coralq.deadline_s
    local function in_time_left(action, argument)
        connection:settimeout(math.max(deadline - clock(), 0), "t")
        return connection[action](connection, argument)
    end
    assert(in_time_left("connect", coralq.socket_path))
    -- The request is spelled only now, while the daemon wakes.
    assert(in_time_left("send", request_for(job_desc)))
    -- A count of bytes, because a peer that never stops writing would keep a read of one line going for ever.
    local _, failure, reply = in_time_left("receive", LONGEST_REPLY)
    assert(failure == "closed", failure or "the reply is too long")
    return reply
end

local function ask(job_desc)
    local unix = require("socket.unix")
    local connection = assert((type(unix) == "table" and unix.stream or unix)())
    local succeeded, reply = pcall(exchange, connection, job_desc)
    connection:close()
    assert(succeeded, reply)
    assert(reply:find("^coralq1[^\n]*\n$"), "the reply is not CoralQ's")
    local fields = {}
    for key, value in reply:gmatch("\t([%w_]+)=([^\t\n]*)") do
        fields[key] = value
    end
    return fields
end

local function advise(job_desc)
    local reply = ask(job_desc)
    if not reply.mark then
        return
    end
    assert(reply.mark:find("^coralq%[[%w_= -]+%]$"), "the reply's mark is malformed")
    if reply.factor then
        local factor = assert(tonumber(reply.factor:match("^%d+$")), "the reply's factor is malformed")
        local total = factor + (number(job_desc.site_factor) or 0)
        assert(total <= LARGEST_FACTOR, "the reply's factor is too large")
        job_desc.site_factor = total
    end
    local own = job_desc.admin_comment or ""
    job_desc.admin_comment = own == "" and reply.mark or own .. " " .. reply.mark
end

-- Call this last in slurm_job_submit, once the site's own rules have chosen the partition and the limit.
function coralq.submit(job_desc)
    local advised = (job_desc.admin_comment or ""):find("coralq[", 1, true)
    if advised or math.abs(os.time() - failed_at) < coralq.retry_after_s then
        return
    end
    local succeeded, failure = pcall(advise, job_desc)
    if not succeeded then
        failed_at = os.time()
        slurm.log_info("coralq: jobs are accepted unchanged for a while: %s", tostring(failure))
    end
end

-- Call this in slurm_job_modify. Slurm refuses a limit below a job's time_min, so when a limit changes, the
-- time_min that CoralQ set is dropped.
function coralq.modify(job_desc, job_rec)
    local ours = tonumber((job_rec.admin_comment or ""):match("coralq%[[^%]]*time_min=(%d+)") or "")
    local limit_changes = job_desc.time_limit ~= NO_VALUE and job_desc.time_min == NO_VALUE
    if ours and ours == job_rec.time_min and limit_changes then
        job_desc.time_min = 0
    end
end

return coralq
