# The settings that most robots touch, at their defaults. All of them: docs/reference.md.
# Copy this file and pass it as params_file:=; launch arguments override it.
/**:
  ros__parameters:
    backend: auto         # auto, tensorrt, cpu, torch
    preset: auto          # auto, fast, accurate
    scene_text: ""        # such as "a warehouse aisle"

    # Scale from the robot is far surer than scale from the picture. Set what you have.
    floor_frame: ""       # such as base_footprint
    camera_height: 0.0    # or, without TF: metres above the floor,
    camera_pitch: 0.0     # and degrees down
    scan_topic: ""        # such as /scan
    odom_frame: ""        # such as odom

    cloud_columns: 160    # 0 for a point for every pixel
    scan_min_height: 0.12
    scan_max_height: 1.5  # the robot's height
