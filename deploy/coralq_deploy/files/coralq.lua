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

-- The count and the type in a list such as "gres/gpu:a100:2", "gres:gpu:2", "gres/gpu=2" or "gres/gpu".
local function gpus_in(list)
    local total, kind = 0, nil
    for item in (list or ""):gmatch("[^,]+") do
        local rest = (item:gsub("^gres[:/]", "") .. ":"):match("^gpu([:=].*)$")
        if rest then
            total = total + (tonumber(rest:match("[:=](%d+):$") or "") or 1)
            kind = kind or rest:gsub("[:=]%d+:$", ":"):match("^:([^:=]+)")
        end
    end
    return total, kind
end

local function gpus_of(job_desc, nodes)
    local per_job, per_node, per_task = job_desc.tres_per_job, job_desc.tres_per_node, job_desc.tres_per_task
    if not (per_job or per_node or per_task) then
        return
    end
    local in_job, job_kind = gpus_in(per_job)
    local in_node, node_kind = gpus_in(per_node)
    local in_task, task_kind = gpus_in(per_task)
    local total = math.max(in_job, in_node * nodes, in_task * (number(job_desc.num_tasks) or 1))
    return total, job_kind or node_kind or task_kind
end

local function describe(job_desc)
    local nodes = number(job_desc.min_nodes) or 1
    local cpus = math.max(number(job_desc.min_cpus) or 1, nodes)
    local per_node, per_cpu = number(job_desc.min_mem_per_node), number(job_desc.min_mem_per_cpu)
    local gpus, gpu_type = gpus_of(job_desc, nodes)
    return {
        scheduler = "slurm",
        user = job_desc.user_name,
        user_id = job_desc.user_id,
        processors = cpus,
        limit_min = number(job_desc.time_limit),
        queue = job_desc.partition,
        name = job_desc.name,
        account = job_desc.account or job_desc.default_account,
        site_factor = number(job_desc.site_factor),
        nodes = nodes,
        cpus = cpus,
        memory_mib = per_node and per_node * nodes or per_cpu and per_cpu * cpus,
        gpus = gpus,
        gpu_type = gpu_type,
        constraints = job_desc.features,
        qos = job_desc.qos or job_desc.default_qos,
        reservation = job_desc.reservation,
        comment = job_desc.comment,
    }
end

local function identify(job_rec)
    return { scheduler = "slurm-update", job_id = job_rec.job_id }
end

local function exchange(connection, fields_of, job)
    local clock = require("socket").gettime
    local deadline = clock() + coralq.deadline_s
    local function in_time_left(action, argument)
        connection:settimeout(math.max(deadline - clock(), 0), "t")
        return connection[action](connection, argument)
    end
    assert(in_time_left("connect", coralq.socket_path))
    -- The request is spelled only now, while the daemon wakes.
    local parts = { "coralq1" }
    for key, value in pairs(fields_of(job)) do
        parts[#parts + 1] = key .. "=" .. spell(value)
    end
    assert(in_time_left("send", table.concat(parts, "\t") .. "\n"))
    -- A count of bytes, because a peer that never stops writing would keep a read of one line going for ever.
    local _, failure, reply = in_time_left("receive", LONGEST_REPLY)
    assert(failure == "closed", failure or "the reply is too long")
    return reply
end

local function ask(fields_of, job)
    local unix = require("socket.unix")
    local connection = assert((type(unix) == "table" and unix.stream or unix)())
    local succeeded, reply = pcall(exchange, connection, fields_of, job)
    connection:close()
    assert(succeeded, reply)
    assert(reply:find("^coralq1[^\n]*\n$"), "the reply is not CoralQ's")
    local fields = {}
    for key, value in reply:gmatch("\t([%w_]+)=([^\t\n]*)") do
        fields[key] = value
    end
    return fields
end

-- Returns what `action` does, or nothing if it fails, or if one has failed lately.
local function attempt(action, job)
    if math.abs(os.time() - failed_at) < coralq.retry_after_s then
        return
    end
    local succeeded, result = pcall(action, job)
    if succeeded then
        return result
    end
    failed_at = os.time()
    slurm.log_info("coralq: jobs are accepted unchanged for a while: %s", tostring(result))
end

-- The daemon sends only numbers, so it cannot put words on a user's terminal.
local function show_hint(reply)
    local minutes, runs, ran = ((reply.hint_min or "") .. " " .. (reply.hint_runs or "") .. " "
        .. (reply.hint_ran_min or "")):match("^(%d+) (%d+) (%d+)$")
    if minutes then
        slurm.log_user("%s", "CoralQ: your last " .. runs .. " jobs like this ran at most " .. ran .. " min. "
            .. "With --time=" .. minutes .. " they may start sooner; see `coralq limits`.")
    end
end

local function advise(job_desc)
    local reply = ask(describe, job_desc)
    show_hint(reply)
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

local function ask_for_soft_limit(job_rec)
    return ask(identify, job_rec).time_min
end

-- Call this last in slurm_job_submit, once the site's own rules have chosen the partition and the limit.
-- A scrontab job is left alone, because Slurm would let no one undo a change to it.
function coralq.submit(job_desc)
    local advised = (job_desc.admin_comment or ""):find("coralq[", 1, true)
    if not advised and not job_desc.cron_job then
        attempt(advise, job_desc)
    end
end

-- Call this in slurm_job_modify. Slurm refuses a limit below a job's time_min, and checks a new partition, QOS
-- or reservation against time_min alone. So with any of these changes, the time_min that CoralQ set is dropped.
function coralq.modify(job_desc, job_rec)
    if job_rec.time_min == 0 or job_desc.time_min ~= NO_VALUE then
        return
    end
    local moves = job_desc.partition or job_desc.qos or job_desc.reservation
    -- A limit that equals time_min may have been cut, and the daemon tells that by the two being equal.
    if job_desc.time_limit == NO_VALUE and (not moves or job_rec.time_limit == job_rec.time_min) then
        return
    end
    local mark = (job_rec.admin_comment or ""):match("coralq%b[]")
    local ours = mark and mark:match("time_min=(%d+)") or not mark and attempt(ask_for_soft_limit, job_rec)
    if ours and tonumber(ours) == job_rec.time_min then
        job_desc.time_min = 0
    end
end

return coralq
