from glob import glob

from setuptools import find_packages, setup

ROS_WHEELS = [
    "ros-rclpy[fastrtps]>=7.1.6",
    "ros-sensor-msgs>=5.3.6",
    "ros-diagnostic-msgs>=5.3.6",
    "ros-ament-index-python",
]

setup(
    name="rsa_ros",
    version="0.3.4",
    description="Depth in metres from one ordinary camera, for ROS 2.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["rsa_ros", "rsa_ros.*"]),
    package_data={"": ["*.csv", "*.html", "*.jpg", "*.txt"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/rsa_ros"]),
        ("share/rsa_ros", ["package.xml"]),
        *(
            (f"share/rsa_ros/{name}", glob(f"{name}/*.*"))
            for name in ("config", "launch", "models", "models/accurate")
        ),
    ],
    install_requires=[
        "filelock",
        "huggingface-hub>=1",
        "jinja2",
        "lz4",
        "matplotlib>=3.6",
        "mcap",
        "numpy>=1.24",
        "onnx",
        "opencv-python-headless>=4.8",
        "openvino>=2025.4",
        "pillow>=9.4",
        "platformdirs",
        "pyyaml",
        "rosbags>=0.11",
        "rosbags-image>=0.10.4",
        "safetensors",
        "scipy",
        "tokenizers",
        "torch>=2.5,<2.17",  # Export uses the tracing exporter, which is deprecated.
        "tqdm",
        "transformers>=5",
        "zstandard",
    ],
    extras_require={
        "tensorrt": ["tensorrt>=10.3; platform_machine == 'x86_64'", "cuda-python>=12.6"],
        "ros": ROS_WHEELS,  # For a machine without ROS; never beside an installed one.
        "demo": ["scikit-image"],
        "test": ["pytest", "scikit-image"],
        "dev": ["mypy", "ruff", "tensorrt-rtx; platform_machine == 'x86_64'", "cuda-bindings"],
    },
    entry_points={
        "console_scripts": [
            "rsa-depth = rsa_ros.cli.main:main",
            "depth_node = rsa_ros.ros.depth_node:main",
            "caption_node = rsa_ros.ros.caption_node:main",
            "play_bag = rsa_ros.ros.play_bag:main",
        ]
    },
)
