-- A whole job_submit.lua, for a site that has none. If yours has one, copy each pcall line into it, just
-- before the function returns slurm.SUCCESS. If coralq.lua is missing or broken, the lines do nothing.

function slurm_job_submit(job_desc, part_list, submit_uid)
    pcall(function() CORALQ = CORALQ or dofile("@FOLDER@/coralq.lua"); CORALQ.submit(job_desc) end)
    return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
    pcall(function() CORALQ = CORALQ or dofile("@FOLDER@/coralq.lua"); CORALQ.modify(job_desc, job_rec) end)
    return slurm.SUCCESS
end
